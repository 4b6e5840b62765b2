import sql, { raw, type Sql } from "sql-template-tag";
import * as z from "zod";
import type { Postgres } from "./postgres.ts";

const BATCH = 5000;
/** What is left after this many goes at the next sweep. */
const MAX_BATCHES = 200;

/** Deletes the rows `old` of a table that match, in short statements that wait for nobody. */
export async function deleteInBatches(db: Postgres, table: string, matching: Sql): Promise<void> {
  for (let batch = 0; batch < MAX_BATCHES; batch++) {
    const [deleted] = await db.rows(
      z.object({ count: z.number() }),
      sql`
        with gone as (
          delete from ${raw(table)} where ctid = any(array(
            select ctid from ${raw(table)} old where ${matching} limit ${BATCH} for update skip locked))
          returning 1)
        select count(*)::int from gone`,
    );
    if (deleted?.count !== BATCH) return;
  }
}
