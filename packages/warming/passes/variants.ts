// What the last warm of each variant told.

import sql from "sql-template-tag";
import * as z from "zod";
import type { Postgres } from "../../runtime/postgres.ts";

const lastWarm = z.object({
  project_id: z.string(),
  variant_id: z.string(),
  outcome: z.string().nullable(),
  tried_at: z.date(),
  failures: z.number(),
  backed_off_until: z.date().nullable(),
  fresh_until: z.date().nullable(),
  ms: z.number().nullable(),
});
export type LastWarm = z.infer<typeof lastWarm>;

/** Gives a way to look up these projects' rows. */
export async function readLastWarms(
  db: Postgres,
  projects: string[],
): Promise<(project: string, id: string) => LastWarm | undefined> {
  const rows = await db.rows(lastWarm, sql`select * from warm_variants where project_id = any(${projects}::text[])`);
  const found = new Map(rows.map((row) => [`${row.variant_id} ${row.project_id}`, row]));
  return (project, id) => found.get(`${id} ${project}`);
}

/** Removes all that the passes hold of a project that is no longer registered. Its waiting warms count as `project_gone`. */
export async function forgetProject(db: Postgres, project: string): Promise<void> {
  const isIt = sql`project_id in (select project_id from deleted_projects where project_id = ${project})`;
  await db.with({ line: "warming" }).inTurn(
    z.unknown(),
    sql`delete from warm_variants where ${isIt}`,
    sql`delete from warm_projects where ${isIt}`,
    sql`
      with removed as (delete from warms where pass_id = any(array(select id from warm_passes where payoff is null)) and ${isIt} returning pass_id, outcome)
      update warm_passes set project_gone = project_gone + waiting.count
      from (select pass_id, count(*) from removed where outcome is null group by pass_id) waiting where id = waiting.pass_id`,
  );
}

/** When the latest pass that had a warm for the project began. */
export async function lastPassAt(db: Postgres, project: string): Promise<Date | null> {
  const [row] = await db.rows(
    z.object({ started_at: z.date() }),
    sql`select started_at from warm_projects join warm_passes on id = pass_id where project_id = ${project}`,
  );
  return row?.started_at ?? null;
}
