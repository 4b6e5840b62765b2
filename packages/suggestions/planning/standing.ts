import sql from "sql-template-tag";
import * as z from "zod";
import type { Postgres } from "../../runtime/postgres.ts";
import { change } from "../checking/changes.ts";
import { closedGate, dueAt, isUnseen, OPEN_STATES, roots } from "../projects/eligibility.ts";
import { rootOf } from "../projects/projects.ts";
import { droppedItem } from "../scanning/batch.ts";
import { shownStatus, status } from "../scanning/suggestions.ts";
import type { ScanSettings } from "../settings.ts";

const [text, count] = [z.string().nullable(), z.number().nullable()];

const standing = z.object({
  id: z.string(),
  name: text,
  status,
  tier: z.number(),
  /** Why no tick considers it, or null. */
  gate: text,
  last_requested_at: z.date().nullable(),
  generated_at: z.date().nullable(),
  last_seen_at: z.date().nullable(),
  /** Null when nothing holds it back. */
  next_due_at: z.date().nullable(),
  scan_failures: z.number(),
  check_failures: z.number(),
  /** The state of its open request, or "reserve". */
  waiting: text,
  last_check: z
    .object({
      at: z.coerce.date(),
      decision: z.string(),
      reason: z.string(),
      events: count,
      active_days: count,
      /** Since its last scan. Null if the check did not compare. */
      changes: z.array(change).nullable(),
      window_days: z.number(),
      min_events: z.number(),
      min_active_days: z.number(),
    })
    .nullable(),
  runs: z.array(
    z.object({
      finished_at: z.coerce.date(),
      status: z.string(),
      skip_reason: text,
      triggered_by: z.string(),
      activity_event_count: count,
      activity_active_days: count,
      suggestion_count: z.number(),
      runtime_s: count,
      cost_usd: count,
      error: text,
      dropped: z.array(droppedItem),
    }),
  ),
});
export type Standing = z.infer<typeof standing>;

/** Why a project was scanned, or not. */
export async function readStanding(
  db: Postgres,
  id: string,
  settings: ScanSettings,
  now: Date,
): Promise<Standing | undefined> {
  const [found] = await db.rows(
    standing,
    sql`
      select p.id, p.name, ${shownStatus(settings, now)} as status, p.tier, p.last_requested_at, p.generated_at,
        p.seen_at as last_seen_at,
        p.scan_failures, p.check_failures, greatest(${dueAt(settings)}, p.held_until) as next_due_at,
        coalesce(${closedGate(settings, now)}, case
          when not p.ingested and p.tier > 0 then 'never_ingested'
          when p.tier > ${settings.eligibility_tier} then 'tier_not_open'
          when ${isUnseen(settings, now)} then 'unseen' end) as gate,
        (select state from requests where project_id = p.id and (state in ${OPEN_STATES} or state = 'reserve')
          order by state = 'reserve' limit 1) as waiting,
        (select to_json(latest) from (
          select r.decided_at as at, r.decision, r.reason, r.events, r.active_days, r.changes,
            t.settings -> 'activity_window_days' as window_days, t.settings -> 'min_events_in_window' as min_events,
            t.settings -> 'min_active_days_in_window' as min_active_days
          from requests r join ticks t on t.id = r.tick_id
          where r.project_id = p.id and r.decision is not null order by r.decided_at desc, r.seq desc limit 1
        ) latest) as last_check,
        (select coalesce(json_agg(latest order by seq desc), '[]')
          from (select * from runs where project_id = p.id order by seq desc limit 20) latest) as runs
      from ${roots(settings, now)} p where p.id = ${rootOf(id)}`,
  );
  return found;
}
