// The table `warm_variants`: the result of each variant's last warm. warms.ts writes it.

import sql from "sql-template-tag";
import * as z from "zod";
import type { Postgres } from "../../runtime/postgres.ts";
import { WARMING_TERMS } from "../../runtime/postgres.ts";
import { MINUTE, plus } from "../../runtime/time.ts";
import type { LastWarm } from "../forecast/due.ts";
import { erasingDemand } from "../ingest/store.ts";
import { withoutDeleted } from "./warms.ts";

const lastWarm = z.object({
  project_id: z.string(),
  variant_id: z.string(),
  outcome: z.enum(["warmed", "already_fresh", "failed", "project_gone"]),
  at: z.number(),
  planned_at: z.number(),
  expires: z.number().nullable(),
  ttl: z.number().nullable(),
  ms: z.number().nullable(),
  failures: z.number(),
  requested: z.boolean(),
});

/** By project, and then by variant. A warm that lies well in the future was made before the clock was set back, and is left out. */
export async function readLastWarms(
  db: Postgres,
  projects: string[],
  now: Date,
): Promise<Map<string, Map<string, LastWarm>>> {
  const rows = await db.rows(
    lastWarm,
    sql`
      select project_id, variant_id, outcome, date_part('epoch', tried_at) as at, date_part('epoch', fresh_until) as expires,
        floor(date_part('epoch', coalesce(planned_at, tried_at))) as planned_at, life_seconds as ttl, ms, failures, requested
      from warm_variants
      where project_id = any(${projects}::text[]) and outcome in ('warmed', 'already_fresh', 'failed', 'project_gone')
        and tried_at <= ${plus(now, 5 * MINUTE)}`,
  );
  const byProject = new Map<string, Map<string, LastWarm>>();
  for (const { project_id, variant_id, ...last } of rows)
    byProject.set(project_id, (byProject.get(project_id) ?? new Map()).set(variant_id, last));
  return byProject;
}

/**
 * Removes all that warming holds in Postgres of a project that is no longer registered. Its warms keep a row with no names, so
 * that their passes still add up, and those that were waiting count as `project_gone`.
 */
export async function forgetProject(db: Postgres, project: string): Promise<void> {
  const isIt = sql`project_id = ${project} and exists (select from deleted_projects where project_id = ${project})`;
  const entry = JSON.stringify([[project]]);
  await db.with(WARMING_TERMS).inTurn(
    z.unknown(),
    ...erasingDemand(isIt),
    sql`delete from data_changes where ${isIt}`,
    sql`delete from warm_requests where ${isIt}`,
    sql`delete from warm_variants where ${isIt}`,
    sql`
        update warm_passes set pauses = ${withoutDeleted(sql`pauses`)}
        where pauses -> 'waits' @> ${entry} or pauses -> 'given_up' @> ${entry}`,
    sql`update warms set project_id = '', variant_id = '', query = null, outcome = coalesce(outcome, 'project_gone') where ${isIt}`,
  );
}

/** When the latest pass that tried a warm for the project began. */
export async function lastPassAt(db: Postgres, project: string): Promise<Date | null> {
  const [row] = await db.rows(
    z.object({ started_at: z.date().nullable() }),
    sql`
      select max(started_at) as started_at from warm_passes
      where started_at <= (select max(tried_at) from warm_variants where project_id = ${project})`,
  );
  return row?.started_at ?? null;
}
