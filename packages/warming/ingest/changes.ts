// The table `data_changes`: when the application said that a project's data had changed. Such a change ends every result
// that was computed before it.

import sql from "sql-template-tag";
import * as z from "zod";
import { inPages } from "../../runtime/pages.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import { deleteInBatches } from "../../runtime/retention.ts";
import { epochSeconds } from "../../runtime/time.ts";
import { SLICE } from "./spans.ts";

/** In place of a project's id. */
export const ALL_PROJECTS = "";

export async function noteChange(db: Postgres, project: string, now: Date): Promise<void> {
  await db.inTurn(
    z.unknown(),
    sql`
      insert into data_changes select ${project}, ${Math.floor(epochSeconds(now) / SLICE)}, ${now}, ${now}
      where not exists (select from deleted_projects where project_id = ${project})
      on conflict (project_id, slice) do update set last_at = greatest(data_changes.last_at, excluded.last_at)`,
  );
}

/** Gives a project's changes, those of the whole fleet included, in rising epoch seconds. */
type ChangesOf = (project: string) => number[];

const changed = z.object({ project_id: z.string(), times: z.array(z.number()) });

/** Up to `now`. With `from`, all of them since then. Without it, only each project's latest, and the fleet's. */
export async function readChanges(db: Postgres, projects: string[], now: Date, from?: number): Promise<ChangesOf> {
  const wanted = from === undefined ? sql`order by slice desc limit 1` : sql`and slice >= ${Math.floor(from / SLICE)}`;
  const pages = inPages(
    db,
    changed,
    (last) => sql`
      select project_id, json_agg(distinct date_part('epoch', time)) as times, 20 * count(*) as bytes
      from unnest(${[ALL_PROJECTS, ...new Set(projects)]}::text[]) as given(project_id),
        lateral (select * from data_changes c where c.project_id = given.project_id and first_at <= ${now} ${wanted}) change(id),
        unnest(array[first_at, last_at]) as time
      where ${last ? sql`project_id > ${last.project_id}` : sql`true`}
      group by project_id order by project_id`,
  );
  const found = new Map((await Array.fromAsync(pages)).flat().map(({ project_id, times }) => [project_id, times]));
  return (project) => [...(found.get(project) ?? []), ...(found.get(ALL_PROJECTS) ?? [])].sort((a, b) => a - b);
}

export function sweepChanges(db: Postgres, before: number): Promise<void> {
  return deleteInBatches(db, "data_changes", sql`slice < ${Math.floor(before / SLICE)}`);
}
