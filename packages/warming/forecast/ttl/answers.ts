// What the application's answers to our latest warms said of its cache.

import sql from "sql-template-tag";
import * as z from "zod";
import type { Postgres } from "../../../runtime/postgres.ts";

const LATEST_WARMS = 1000;

/** The median of the TTLs that they gave, in seconds. Null unless most gave one. */
export async function readAnsweredTtl(db: Postgres): Promise<number | null> {
  const [found] = await db.rows(
    z.object({ ttl: z.number().nullable() }),
    sql`
      select case when 2 * count(life_seconds) > count(*) then percentile_disc(0.5) within group (order by life_seconds) end as ttl
      from (
        select * from warm_variants where outcome in ('warmed', 'already_fresh') order by tried_at desc limit ${LATEST_WARMS}
      ) latest`,
  );
  return found?.ttl ?? null;
}
