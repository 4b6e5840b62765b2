// Whether the application's rate limit has lately cut a pass short, and the MAX_REQUESTS that would have told the plan.

import sql from "sql-template-tag";
import * as z from "zod";
import type { Advice } from "../../presentation/advice.ts";
import { counted, when } from "../../presentation/words.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import { DAY, plus } from "../../runtime/time.ts";
import { readPasses } from "../payoff/totals.ts";
import { type WarmingSettings, withLongNames } from "../settings.ts";

/** A limit may bind only in the week's busiest hour. */
const MEMORY = 7 * DAY;

/**
 * It advises the ordinal of the pass's last request that succeeded, and not how many succeeded. Behind a limit by the
 * minute, 429s come between the successes, and they count against MAX_REQUESTS too.
 */
export async function adviseOnRequests(
  db: Postgres,
  settings: WarmingSettings,
  now: Date,
): Promise<Advice | undefined> {
  const paused = await db.rows(
    z.object({ id: z.string(), last_success: z.number() }),
    sql`
      select id, last_success from warm_passes
      where rate_limited and not requested and stopped is null and started_at > ${plus(now, -MEMORY)} and last_success between 1 and shapes - 1
      order by seq desc`,
  );
  for (const { id, last_success } of paused) {
    const [pass] = await readPasses(db, now, { id, limit: 1 });
    if (!pass?.dropped) continue;
    if (last_success >= (settings.MAX_REQUESTS || Infinity)) return undefined;
    return {
      kind: "gain",
      text: `The application's rate limit cut the pass of ${when(pass.started_at)} short after ${counted(last_success, "request")}, and ${counted(pass.dropped, "warm")} went unsent. A pass that knows the limit spends its requests on the warms that save the most waiting.`,
      set: withLongNames({ MAX_REQUESTS: last_success }),
    };
  }
  return undefined;
}
