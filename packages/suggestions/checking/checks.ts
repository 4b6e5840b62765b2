// The states of a check. Each change is conditional on the state before it, so a repeat changes nothing.
//
// A tick has `max_children_per_tick` slots for scans. Its other candidates wait in reserve, and when a project is skipped,
// the next of them takes over its slot.

import sql, { type Sql } from "sql-template-tag";
import * as z from "zod";
import type { Host } from "../../runtime/host.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import { recordRuns } from "../outcomes/runs.ts";
import { closedGate, gate, isDueAndFree, listed, OPEN_STATES } from "../projects/eligibility.ts";
import { familyIds } from "../projects/projects.ts";
import { fixScanSettings, type ScanSettings } from "../settings.ts";
import { counts } from "./changes.ts";
import type { Verdict } from "./judge-candidate.ts";

/** The event counts of the root `p` from before its last scan. */
export const LAST_COUNTS = sql`(select counts from event_counts where project_id = p.id)`;

const openCheckRow = z.object({
  request_id: z.string(),
  id: z.string().nullable(),
  family: z.array(z.string().nullable()).transform((ids) => ids.filter((id) => id !== null)),
  allowlisted: z.boolean(),
  last_counts: counts.nullable(),
  closed_gate: gate.nullable(),
  /** The settings that its tick read. */
  settings: z.unknown().transform((stored) => fixScanSettings(stored).settings),
});
export type Check = z.infer<typeof openCheckRow>;

/**
 * The check, if it is still to be decided. A message for a failed check is a replay: the check opens again
 * in its own slot, unless its project has been picked since.
 */
export async function openCheck(db: Postgres, id: string, today: ScanSettings, now: Date): Promise<Check | undefined> {
  const [check] = await db.inTurn(
    openCheckRow,
    sql`
      update requests r set state = 'checking', replays = replays + 1, opened_at = ${now}, decision = null, reason = null
      where id = ${id} and state = 'check_failed' and not exists (
        select from requests since where since.project_id = r.project_id and since.id <> r.id
          and (since.opened_at >= r.opened_at or since.state in ${OPEN_STATES}))`,
    sql`
      select r.id as request_id, p.id, ${familyIds} as family, t.settings, ${closedGate(today, now)} as closed_gate,
        ${LAST_COUNTS} as last_counts,
        r.tier = 0 or coalesce(${listed(today.team_allowlist)}, false) as allowlisted
      from requests r join ticks t on t.id = r.tick_id left join projects p on p.id = r.project_id
      where r.id = ${id} and r.state = 'checking'`,
  );
  return check;
}

/** A project that is sent to be scanned has used its slot, and a failed check keeps it for its replay. */
export function freesSlot({ decision }: { decision: string }): boolean {
  return decision === "low_activity" || decision === "unchanged";
}

/** Gives the slot of the enclosing statement's `ended` to the next in its tick's reserve that is still due and free. */
function handOnSlot(check: Check, now: Date): Sql {
  return sql`
    update requests set state = 'checking', opened_at = ${now}, promoted_by = ${check.request_id}, send_owed = true
    where id = (
      select next.id from ended
      join requests next on next.tick_id = ended.tick_id and next.state = 'reserve'
      join projects p on p.id = next.project_id
      where ended.replays = 0 and ${isDueAndFree(check.settings, now)}
      order by next.position limit 1)`;
}

/**
 * The further columns that a decision sets on the project `p`. If it was marked stale during its check, its counts have been
 * deleted, and it stays stale.
 */
function stampOf({ decision }: Verdict, now: Date): Sql {
  if (decision === "low_activity") return sql`, status = 'low_activity'`;
  if (decision === "scan") return sql``;
  return sql`, confirmed_at = ${now}, status = case
    when ${LAST_COUNTS} is null then 'stale'
    when exists (select from suggestions s where s.project_id = p.id and s.batch_id = p.batch_id) then 'fresh'
    else 'empty' end`;
}

function asJson(value: unknown): string | null {
  return value === undefined ? null : JSON.stringify(value);
}

/** Stores the decision, and queues the project's scan or skips it. False if the check was no longer open, or its project is gone. */
export async function decideCheck(db: Postgres, check: Check, verdict: Verdict, now: Date): Promise<boolean> {
  const skipped = freesSlot(verdict);
  const isAudit = verdict.reason === "audit" || verdict.reason === "unchanged_audit";
  const ended = await db.inTurn(
    z.unknown(),
    sql`
      with ended as (
        update requests r set state = ${skipped ? "skipped" : "queued"}, send_owed = ${!skipped}, decided_at = ${now},
          decision = ${verdict.decision}, reason = ${verdict.reason}, events = ${verdict.events},
          active_days = ${verdict.active_days}, triggered_by = ${isAudit ? "audit" : "schedule"},
          counts = ${asJson(verdict.counts)}, changes = ${asJson(verdict.changes)},
          previous_requested_at = p.last_requested_at
        from projects p where r.id = ${check.request_id} and r.state = 'checking' and p.id = r.project_id
        returning r.*
      ), stamped as (
        update projects p set last_requested_at = ${now}, check_failures = 0, held_until = null ${stampOf(verdict, now)}
        from ended where p.id = ended.project_id
      )
      ${skipped ? sql`, run as (${recordRuns({ status: "skipped" }, now)}), promoted as (${handOnSlot(check, now)})` : sql``}
      select id from ended`,
  );
  return ended.length > 0;
}

/**
 * Ends the check of a project that may no longer be scanned, and leaves the project as it was. The slot is handed on, unless
 * the reason applies to every project.
 */
export async function closeCheck(db: Postgres, check: Check, why: z.infer<typeof gate>, now: Date): Promise<void> {
  await db.inTurn(
    z.unknown(),
    sql`
      with ended as (
        update requests set state = 'closed', reason = ${why}, send_owed = false
        where id = ${check.request_id} and state = 'checking' returning *
      )
      ${why === "switched_off" || why === "over_budget" ? sql`select from ended` : handOnSlot(check, now)}`,
  );
}

/** Records open checks as failed. Each keeps its slot, and its project is held back: an hour, doubling to a day. */
export async function failChecks(host: Host, db: Postgres, matching: Sql, why: string): Promise<void> {
  const now = host.now();
  const failed = await db.inTurn(
    z.unknown(),
    sql`
      with ended as (
        update requests set state = 'check_failed', decision = 'check_failed', reason = ${why}, decided_at = ${now},
          send_owed = false
        where state = 'checking' and ${matching} returning project_id
      )
      update projects p set check_failures = check_failures + 1,
        held_until = ${now}::timestamptz + make_interval(hours => least(1 << least(check_failures, 5), 24))
      from ended where p.id = ended.project_id returning p.id`,
  );
  if (failed.length) host.count("ChecksFailed", failed.length);
}
