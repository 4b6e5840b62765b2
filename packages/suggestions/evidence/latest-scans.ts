import sql from "sql-template-tag";
import * as z from "zod";
import type { Postgres } from "../../runtime/postgres.ts";

const endedScan = z.object({
  finished_at: z.date(),
  status: z.enum(["completed", "failed"]),
  error: z.string().nullable(),
});

/** The latest first. */
export function readLatestScans(db: Postgres, count: number): Promise<z.infer<typeof endedScan>[]> {
  return db.rows(
    endedScan,
    sql`select finished_at, status, error from runs where status <> 'skipped' order by finished_at desc, seq desc limit ${count}`,
  );
}
