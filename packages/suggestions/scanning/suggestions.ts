// What an application reads and changes. A child's id means its root throughout.

import sql, { type Sql } from "sql-template-tag";
import * as z from "zod";
import { InputError } from "../../runtime/errors.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import { DAY, plus } from "../../runtime/time.ts";
import { rootOf, unknownProject } from "../projects/projects.ts";
import type { ScanSettings } from "../settings.ts";
import { fromStored, item } from "./batch.ts";

export const status = z.enum(["fresh", "empty", "stale", "failed", "low_activity"]);

/** The status of `p` as readers see it. */
export function shownStatus(settings: ScanSettings, now: Date): Sql {
  return sql`case
    when p.status in ('fresh', 'empty') and greatest(p.generated_at, p.confirmed_at) <= ${plus(now, -settings.refresh_days * DAY)} then 'stale'
    else coalesce(p.status, 'empty') end`;
}

const shownItem = z.object({ id: z.string(), ...item.shape });

export const suggestions = z.object({
  status,
  generated_at: z.date().nullable(),
  notes: z.string().nullable(),
  /** A scan is queued or running. */
  scanning: z.boolean(),
  items: z.array(shownItem),
});
type Suggestions = z.infer<typeof suggestions>;

export async function readSuggestions(
  db: Postgres,
  id: string,
  settings: ScanSettings,
  now: Date,
): Promise<Suggestions> {
  const [found] = await db.rows(
    suggestions.extend({ items: z.array(z.preprocess(fromStored, shownItem)) }),
    sql`
      select ${shownStatus(settings, now)} as status, p.generated_at, case when p.ai_approved then p.notes end as notes, (
        select coalesce(jsonb_agg(jsonb_build_object('id', skill_name) || item order by position), '[]')
        from suggestions s
        where s.project_id = p.id and s.batch_id = p.batch_id and not s.hidden and p.status <> 'low_activity' and p.ai_approved
      ) as items,
      exists (select from requests where project_id = p.id and state in ('queued', 'scanning')) as scanning
      from projects p where p.id = ${rootOf(id)}`,
  );
  if (!found) throw unknownProject(id);
  return found;
}

/** Hides a skill for good, even if a batch that omits it has just replaced the one that the user saw. */
export async function hideSuggestion(
  db: Postgres,
  id: string,
  skill: string,
  action: "dismiss" | "accept",
  now: Date,
): Promise<void> {
  const hidden = await db.inTurn(
    z.unknown(),
    sql`
      with hidden as (
        update suggestions set hidden = true,
          accepted_from = coalesce(accepted_from, case when ${action === "accept"}::boolean then batch_id end)
        where project_id = ${rootOf(id)} and skill_name = ${skill} returning project_id
      )
      update projects p set last_seen_at = greatest(last_seen_at, ${now}) from hidden where p.id = hidden.project_id returning p.id`,
  );
  if (!hidden.length) throw new InputError(`There is no suggestion "${skill}" for a project "${id}".`, 404);
}

export async function markStale(db: Postgres, id: string): Promise<void> {
  const found = await db.inTurn(
    z.unknown(),
    // Each scan that has started and can still give a batch.
    sql`update requests set outdated = true
      where project_id = ${rootOf(id)} and state in ('queued', 'scanning', 'failed') and claimed_at is not null`,
    // So that its next check scans it, also if a quiet spell comes between.
    sql`delete from event_counts where project_id = ${rootOf(id)}`,
    sql`update projects set status = case when status in ('fresh', 'empty') then 'stale' else status end
      where id = ${rootOf(id)} returning id`,
  );
  if (!found.length) throw unknownProject(id);
}
