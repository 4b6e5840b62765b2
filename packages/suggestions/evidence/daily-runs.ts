import sql from "sql-template-tag";
import * as z from "zod";
import type { Postgres } from "../../runtime/postgres.ts";

const runsOfDay = z.object({
  day: z.coerce.date(),
  completed: z.number(),
  empty: z.number(),
  failed: z.number(),
  skipped: z.number(),
  /** Of those skipped. */
  unchanged: z.number(),
  cost_usd: z.number(),
  /** The scans that reported a cost. */
  priced: z.number(),
});

export type RunsOfDay = z.infer<typeof runsOfDay>;

export function readDailyRuns(db: Postgres, since: Date, now: Date): Promise<RunsOfDay[]> {
  return db.rows(
    runsOfDay,
    sql`select day::text, completed, empty, failed, skipped, unchanged, cost_usd, priced from signals_scout_suggestion_runs
      where day between ${since.toISOString()}::date and ${now.toISOString()}::date order by day`,
  );
}
