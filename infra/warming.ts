import { allowRecursion } from "./function.ts";
import { cache, postgres, queryLog, warmToken, warmUrl } from "./links.ts";
import { vpc } from "./options.ts";
import { workQueue } from "./queue.ts";
import { scheduled } from "./schedule.ts";

const warm = workQueue("warm", "Warm messages are failing, so those projects' queries stay cold.");

// A failed scan of the query log is too costly to repeat at once; the next hour tries again.
const scanning = { vpc, retries: 0, memory: "1024 MB" } as const;
const selecting = [postgres, ...queryLog, ...cache];
scheduled("selector", "The selection is not being refreshed.", { ...scanning, link: selecting });
scheduled("warmPlanner", "A warm pass did not start, so users wait for cold queries.", {
  ...scanning,
  link: [...selecting, warm.sender, warmUrl],
});
allowRecursion("warmer", warm.consume({ vpc, link: [postgres, warm.sender, warmUrl, warmToken] }));
