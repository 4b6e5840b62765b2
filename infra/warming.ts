import { allowRecursion } from "./function.ts";
import { cache, logName, postgres, profile, queryLog, sending, warmUrl } from "./links.ts";
import { vpc } from "./options.ts";
import { workQueue } from "./queue.ts";
import { scheduled } from "./schedule.ts";

export const warm = workQueue("warm");

// A selection is kept on disk.
const reading = { vpc, memory: "1024 MB", storage: "2 GB" } as const;
const selecting = [...postgres, ...queryLog, ...profile, ...cache];
scheduled("selector", { ...reading, link: selecting });
scheduled("warmPlanner", {
  ...reading,
  link: [...selecting, warm.sender, warmUrl],
});
allowRecursion(
  "warmer",
  warm.consume({ vpc, link: [...postgres, warm.sender, warmUrl, ...sending, ...profile, ...logName] }),
);
