import { allowRecursion } from "./function.ts";
import { cache, postgres, profile, queryLog, sending, warmUrl } from "./links.ts";
import { vpc } from "./options.ts";
import { workQueue } from "./queue.ts";
import { scheduled } from "./schedule.ts";

const warm = workQueue("warm", "Warm messages are failing, so those projects' queries stay cold.");

// A failed read of the query log is too costly to repeat at once; the next hour tries again. A selection is kept on disk.
const reading = { vpc, retries: 0, memory: "1024 MB", storage: "2 GB" } as const;
const selecting = [...postgres, ...queryLog, ...profile, ...cache];
scheduled("selector", "The selection is not being refreshed.", { ...reading, link: selecting });
scheduled("warmPlanner", "A warm pass did not start, so users wait for cold queries.", {
  ...reading,
  link: [...selecting, warm.sender, warmUrl],
});
allowRecursion("warmer", warm.consume({ vpc, link: [...postgres, warm.sender, warmUrl, ...sending, ...profile] }));
