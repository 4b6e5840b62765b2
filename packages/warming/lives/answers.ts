// What the application's answers to our latest warms said of its cache.

import sql from "sql-template-tag";
import * as z from "zod";
import type { Postgres } from "../../runtime/postgres.ts";

const LATEST_WARMS = 1000;

const answers = z.object({
  /** One was served from the cache, or gave an expiry. */
  show_cache: z.boolean(),
  /** The lives that they gave, shortest first. It is empty unless most gave one. */
  lives: z.array(z.number()),
});
export type Answers = z.infer<typeof answers>;

export async function readAnswers(db: Postgres): Promise<Answers> {
  const [found] = await db.rows(
    answers,
    sql`
      select coalesce(bool_or(outcome = 'already_fresh' or fresh_until is not null), false) as show_cache,
        case when 2 * count(life_seconds) > count(*) 
          then json_agg(life_seconds order by life_seconds) filter (where life_seconds is not null) else '[]' end as lives
      from (
        select * from warm_variants where outcome in ('warmed', 'already_fresh') order by tried_at desc limit ${LATEST_WARMS}
      ) latest`,
  );
  return found as Answers;
}
