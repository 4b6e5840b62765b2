import { allowRecursion, lambda } from "./function.ts";
import { agent, apiToken, cache, eventsTable, postgres, variable } from "./links.ts";
import { apiConcurrency, storesVpc, vpc } from "./options.ts";
import { workQueue } from "./queue.ts";
import { scheduled } from "./schedule.ts";

export const bus = new sst.aws.Bus("Bus");
const publisher = variable("EVENT_BUS_NAME", bus.name, ["events:PutEvents", bus.arn]);
const checks = workQueue("check", "Activity checks are failing, so those projects are neither scanned nor skipped.");
const scans = workQueue("scan", "Scans could not be run, so those projects keep their old suggestions.");

export const api = lambda("api", "The API is failing, so the application cannot show suggestions.", {
  url: { cors: false },
  vpc: storesVpc,
  concurrency: apiConcurrency ? { reserved: apiConcurrency } : undefined,
  link: [...postgres, apiToken, scans.sender, publisher, ...cache],
});

const deciding = [...postgres, checks.sender, scans.sender, publisher];
scheduled("planner", "A tick failed, so no new project is being scanned.", { vpc: storesVpc, link: deciding });
allowRecursion("checker", checks.consume({ vpc, link: [...deciding, ...eventsTable] }));
scans.consume({ vpc, link: [...postgres, publisher, variable("FORERUNNER_URL", api.url), ...eventsTable, ...agent] });
