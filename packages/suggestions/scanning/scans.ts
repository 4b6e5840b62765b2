// The states of a scan. Each change is conditional on the state before it, so a scan has one outcome.

import sql, { type Sql } from "sql-template-tag";
import * as z from "zod";
import type { Host } from "../../runtime/host.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import { HOUR, plus, SECOND } from "../../runtime/time.ts";
import { isBudgetTaken, recordCost } from "../budget.ts";
import { recordRuns } from "../outcomes/runs.ts";
import { closedGate } from "../projects/eligibility.ts";
import { familyIds } from "../projects/projects.ts";
import type { ScanSettings } from "../settings.ts";
import type { ScanResult } from "./batch.ts";

/** A scan that is still queued by now has lost its message: all five receives take half an hour. */
const UNCLAIMED_OVERDUE = 3 * HOUR;

const scanRow = z.object({
  id: z.string(),
  project_id: z.string(),
  project_name: z.string().nullable(),
  family: z.array(z.string()),
  /** Skills that the project has dismissed or accepted. */
  hidden: z.array(z.string()),
  triggered_by: z.string(),
  deadline: z.date(),
  credential: z.string(),
});
export type Scan = z.infer<typeof scanRow>;

/**
 * Takes a queued scan, and gives this try its deadline. If a gate has closed since it was queued, the scan is called
 * off and gives its stamp back.
 */
export async function claimScan(
  db: Postgres,
  id: string,
  settings: ScanSettings,
  now: Date,
): Promise<Scan | undefined> {
  // Nobody waits for a scheduled scan, and a later tick plans it again, so it also leaves room for those under way.
  const why = sql`coalesce(${closedGate(settings, now)},
    case when r.triggered_by <> 'manual' and ${isBudgetTaken(settings, now)} then 'over_budget' end)`;
  const [scan] = await db.inTurn(
    scanRow,
    sql`
      with closed as (
        update requests r set state = 'closed', reason = ${why}, send_owed = false
        from projects p
        where r.id = ${id} and r.state = 'queued' and p.id = r.project_id and ${why} is not null
        returning r.*
      )
      update projects p set last_requested_at = closed.previous_requested_at from closed where p.id = closed.project_id`,
    sql`
      update requests r set state = 'scanning', send_owed = false, claimed_at = ${now},
        deadline = ${plus(now, settings.max_runtime_s * SECOND)}
      from projects p
      where r.id = ${id} and r.state = 'queued' and p.id = r.project_id
      returning r.id, r.project_id, p.name as project_name, ${familyIds} as family, r.triggered_by, r.deadline, r.credential,
        array(select skill_name from suggestions s where s.project_id = p.id and hidden order by 1) as hidden`,
  );
  return scan;
}

/** Lets the next delivery try again. */
export async function releaseScan(db: Postgres, id: string): Promise<void> {
  await db.inTurn(z.unknown(), sql`update requests set state = 'queued' where id = ${id} and state = 'scanning'`);
}

/** Stores a claimed scan's result. False if the scan has ended or its claim has expired. */
export async function finishScan(host: Host, db: Postgres, id: string, result: ScanResult): Promise<boolean> {
  const now = host.now();
  if (result.cost_usd === "malformed") host.log("warn", "cost_usd is not an amount, and is left out", { scan: id });
  else if (result.cost_usd !== undefined) await recordCost(db, id, result.cost_usd, now);
  const claimed = sql`id = ${id} and (deadline > ${now} or state = 'queued')`;
  if ("failure" in result) return (await failScans(host, db, claimed, result.failure)) > 0;

  const { items, notes } = result;
  const ended = await db.inTurn(
    z.object({ project_id: z.string() }),
    sql`
      with ended as (
        update requests set state = 'completed' where state in ('queued', 'scanning') and ${claimed} returning *
      ), stamped as (
        update projects p set status = case when ended.outdated then 'stale' else ${items.length ? "fresh" : "empty"} end,
          batch_id = ended.id, generated_at = ${now}, notes = ${notes}, last_attempt_at = ${now}, scan_failures = 0
        from ended where p.id = ended.project_id
      ), superseded as (
        update suggestions s set item = null from ended
        where s.project_id = ended.project_id and s.skill_name <> all(${items.map((item) => item.skill_name)}::text[])
      ), stored as (
        insert into suggestions (project_id, skill_name, batch_id, position, item)
        select ended.project_id, item ->> 'skill_name', ended.id, n, item
        from ended, jsonb_array_elements(${JSON.stringify(items)}::jsonb) with ordinality as batch(item, n)
        on conflict (project_id, skill_name) do update
          set batch_id = excluded.batch_id, position = excluded.position, item = excluded.item
      ), run as (${recordRuns({ status: "completed", suggestions: items.length }, now)})
      select project_id from ended`,
  );
  for (const { project_id } of ended) {
    host.count("ScansCompleted");
    host.log("info", "scan completed", { project: project_id, scan: id, suggestions: items.length });
  }
  return ended.length > 0;
}

/** Fails the open scans that match. Their projects keep their earlier items. Gives how many. */
export async function failScans(host: Host, db: Postgres, matching: Sql, error: string): Promise<number> {
  const now = host.now();
  const ended = await db.inTurn(
    z.object({ id: z.string(), project_id: z.string() }),
    sql`
      with ended as (
        update requests set state = 'failed', send_owed = false where state in ('queued', 'scanning') and ${matching}
        returning *
      ), stamped as (
        update projects p set status = 'failed', last_attempt_at = ${now}, scan_failures = scan_failures + 1
        from ended where p.id = ended.project_id
      ), run as (${recordRuns({ status: "failed", error }, now)})
      select id, project_id from ended`,
  );
  for (const { id, project_id } of ended) {
    host.count("ScansFailed");
    host.log("warn", "scan failed", { project: project_id, scan: id, error });
  }
  return ended.length;
}

export async function expireScans(host: Host, db: Postgres, matching: Sql): Promise<void> {
  const now = host.now();
  const expired = sql`case when state = 'scanning' then deadline <= ${now} else decided_at <= ${plus(now, -UNCLAIMED_OVERDUE)} end`;
  await failScans(host, db, sql`${matching} and ${expired}`, "expired: no result in time");
}

/** The credential that is good for this scan's result alone, or undefined if there is no such scan. */
export async function scanCredential(db: Postgres, id: string): Promise<string | undefined> {
  const [scan] = await db.rows(
    z.object({ credential: z.string() }),
    sql`select credential from requests where id = ${id} and claimed_at is not null`,
  );
  return scan?.credential;
}
