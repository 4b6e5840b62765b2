import { allowRecursion, lambda } from "./function.ts";
import { agent, apiToken, cache, eventsTable, postgres, variable } from "./links.ts";
import { apiConcurrency, storesVpc, vpc } from "./options.ts";
import { workQueue } from "./queue.ts";
import { scheduled } from "./schedule.ts";
import { warm } from "./warming.ts";

export const bus = new sst.aws.Bus("Bus");
const publisher = variable("EVENT_BUS_NAME", bus.name, ["events:PutEvents", bus.arn]);
const checks = workQueue("check");
const scans = workQueue("scan");

export const api = lambda("api", {
  url: { cors: false },
  vpc: storesVpc,
  concurrency: apiConcurrency ? { reserved: apiConcurrency } : undefined,
  link: [...postgres, apiToken, scans.sender, warm.sender, publisher, ...cache],
});

const deciding = [...postgres, checks.sender, scans.sender, publisher];
scheduled("planner", { vpc: storesVpc, link: deciding });
allowRecursion("checker", checks.consume({ vpc, link: [...deciding, ...eventsTable] }));
scans.consume({ vpc, link: [...postgres, publisher, variable("FORERUNNER_URL", api.url), ...eventsTable, ...agent] });
