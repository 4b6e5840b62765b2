// The states of a scan. Each change is conditional on the state before it, so a repeat changes nothing. A completed scan is
// final. One that has failed can still be replayed, or be completed by a late result.

import sql, { type Sql } from "sql-template-tag";
import * as z from "zod";
import type { Host } from "../../runtime/host.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import { HOUR, plus, SECOND } from "../../runtime/time.ts";
import { MAX_RECEIVES } from "../../runtime/topology.ts";
import { awaitsFirstCost, isBudgetTaken, recordAnswer } from "../budget.ts";
import { recordRuns } from "../outcomes/runs.ts";
import { closedGate, hasOpenRequest } from "../projects/eligibility.ts";
import { familyIds } from "../projects/projects.ts";
import { isBatchSeen } from "../projects/views.ts";
import type { ScanSettings } from "../settings.ts";
import { type DroppedItem, describeDropped, fromStored, type ScanResult, toStored } from "./batch.ts";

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
  /** As its check stored them; null if that had nothing to compare with. */
  changes: z.unknown(),
  /** Null before the first. */
  previous_batch: z
    .object({ generated_at: z.unknown(), notes: z.unknown(), items: z.array(z.unknown().transform(fromStored)) })
    .nullable(),
  deadline: z.date(),
  credential: z.string(),
});
export type Scan = z.infer<typeof scanRow>;

/** The scanner that called the agent gave up or died before it had stored the answer. */
function isCutOff(now: Date): Sql {
  return sql`(state in ('queued', 'scanning') and call_ends_at <= ${now})`;
}

/** Whether another scan of the same project has started since that of the request `r`. */
const IS_OVERTAKEN = sql`exists (
  select from requests other where other.project_id = r.project_id and other.id <> r.id
    and (other.claimed_at, other.seq) > (coalesce(r.claimed_at, r.decided_at), r.seq))`;

/** A statement that queues a replayed scan again, unless its project has moved on. That failure no longer counts against the project. */
function reopen(id: string): Sql {
  return sql`
    with reopened as (
      update requests r set state = 'queued', can_replay = false from projects p
      where r.id = ${id} and r.state = 'failed' and r.can_replay and p.id = r.project_id
        and not ${IS_OVERTAKEN} and not ${hasOpenRequest}
      returning r.project_id
    )
    update projects p set scan_failures = greatest(scan_failures - 1, 0) from reopened where p.id = reopened.project_id`;
}

/**
 * Takes a scan that is queued, was cut off or is replayed, and gives this try its deadline. If the project may no longer be
 * scanned (scans were turned off, say), the scan is called off, and the project is due as it was before it was picked. A scan
 * that must wait for the agent's first cost stays queued, and the next tick sends it again.
 */
export async function claimScan(
  db: Postgres,
  id: string,
  settings: ScanSettings,
  { now, callEndsAt, hasAgent }: { now: Date; callEndsAt: Date; hasAgent: boolean },
): Promise<Scan | undefined> {
  const isWaiting = sql`(r.state = 'queued' or ${isCutOff(now)})`;
  // A scan that the agent has already been given is being paid for, so the budget cannot call it off.
  const why = sql`case when r.owes_cost then ${closedGate({ ...settings, daily_budget_usd: 0 }, now)}
    else coalesce(${closedGate(settings, now)}, case when ${isBudgetTaken(settings, now)} then 'over_budget' end) end`;
  const mustWait = hasAgent ? sql`(not r.owes_cost and ${awaitsFirstCost(settings)})` : sql`false`;
  const [scan] = await db.inTurn(
    scanRow,
    reopen(id),
    sql`
      with closed as (
        update requests r set state = 'closed', reason = ${why}, send_owed = false, counts = null
        from projects p
        where r.id = ${id} and ${isWaiting} and p.id = r.project_id and ${why} is not null
        returning r.*
      )
      update projects p set last_requested_at = closed.previous_requested_at from closed where p.id = closed.project_id`,
    // Setting `send_owed` here could be undone: `sendOwed` clears it just after sending, which may be later than this.
    sql`update requests r set is_held = true where r.id = ${id} and r.state = 'queued' and ${mustWait}`,
    sql`
      update requests r set state = 'scanning', send_owed = false, claimed_at = ${now}, tries = tries + 1, owes_cost = true,
        deadline = ${plus(now, settings.max_runtime_s * SECOND)}, call_ends_at = ${callEndsAt}
      from projects p
      where r.id = ${id} and ${isWaiting} and not ${mustWait} and p.id = r.project_id
      returning r.id, r.project_id, p.name as project_name, ${familyIds} as family, r.triggered_by, r.deadline, r.credential,
        array(select skill_name from suggestions s where s.project_id = p.id and hidden order by 1) as hidden,
        r.changes, case when p.batch_id is not null then json_build_object('generated_at', p.generated_at, 'notes', p.notes, 'items',
          array(select item from suggestions s where s.project_id = p.id and s.batch_id = p.batch_id order by position)) end as previous_batch`,
  );
  return scan;
}

/** The agent has answered 202, so from now on the scan waits for its result or its deadline. */
export function awaitLateResult(db: Postgres, id: string): Promise<void> {
  return db.run(sql`update requests set call_ends_at = null where id = ${id}`);
}

/** Stores what a call that failed has cost, and lets the next delivery try again. */
export async function releaseScan(host: Host, db: Postgres, id: string, cost: ScanResult["cost_usd"]): Promise<void> {
  await db.inTurn(
    z.unknown(),
    answerNoted(host, id, cost),
    sql`update requests set state = 'queued', call_ends_at = null where id = ${id} and state = 'scanning'`,
  );
}

/** A statement that stores the scan's cost, if it gave one, and frees the part of the budget that was reserved for it. */
export function answerNoted(host: Host, id: string, cost: ScanResult["cost_usd"]): Sql {
  if (cost === "malformed") host.log("warn", "cost_usd is not an amount, and is left out", { scan: id });
  return recordAnswer(id, cost === "malformed" ? undefined : cost, host.now());
}

/**
 * Stores a claimed scan's result, and gives whether it did. A batch has been paid for, so it is stored however late it comes,
 * unless the scan has one already or a later scan has started. The cost is stored in the same transaction: stored alone, it
 * would count twice when the agent is asked again for the batch.
 */
export async function finishScan(host: Host, db: Postgres, id: string, result: ScanResult): Promise<boolean> {
  const now = host.now();
  const isSilence = "failure" in result && result.kind === "silence";
  const cost = isSilence ? [] : [answerNoted(host, id, result.cost_usd)];
  for (const item of result.dropped ?? []) host.log("warn", "item dropped", { scan: id, item: describeDropped(item) });
  if ("failure" in result) {
    const failure = { error: result.failure, dropped: result.dropped, canReplay: sql`${result.kind === "retry"}` };
    return (await failScans(host, db, sql`id = ${id}`, failure, ...cost)) > 0;
  }

  const { items, notes, dropped, byAgent } = result;
  const skills = items.map((item) => item.skill_name);
  const isOpen = sql`r.id = ${id} and (r.state in ('queued', 'scanning') or r.state = 'failed' and not ${IS_OVERTAKEN})`;
  const news = sql`(select count(*)::int from unnest(${skills}::text[]) skill
    where not exists (select from suggestions s where s.project_id = r.project_id and s.skill_name = skill and (s.item is not null or s.hidden)))`;
  const ended = await db.inTurn(
    z.object({ project_id: z.string() }),
    ...cost,
    // The next check compares with what this scan's own check counted, or else with nothing.
    sql`delete from event_counts where project_id = (select project_id from requests r where ${isOpen})`,
    sql`insert into event_counts select project_id, counts from requests r where ${isOpen} and counts is not null and not outdated`,
    sql`
      with ended as (
        update requests r set state = 'completed', counts = null where ${isOpen} returning *
      ), run as (
        ${recordRuns({ status: "completed", suggestions: items.length, news, dropped, byAgent }, now)}
      ), replaced as (
        update runs set was_seen = ${isBatchSeen} from ended join projects p on p.id = ended.project_id where runs.id = p.batch_id
      ), stamped as (
        update projects p set status = case when ended.outdated then 'stale' else ${items.length ? "fresh" : "empty"} end,
          batch_id = run.id, generated_at = ${now}, first_batch_at = coalesce(p.first_batch_at, p.generated_at, ${now}),
          notes = ${notes}, last_attempt_at = ${now}, scan_failures = 0
        from ended, run where p.id = ended.project_id
      ), superseded as (
        update suggestions s set item = null from ended
        where s.project_id = ended.project_id and s.skill_name <> all(${skills}::text[])
      ), stored as (
        insert into suggestions (project_id, skill_name, batch_id, position, item)
        select ended.project_id, item ->> 'skill_name', run.id, n, item
        from ended, run, jsonb_array_elements(${JSON.stringify(items.map(toStored))}::jsonb) with ordinality as batch(item, n)
        on conflict (project_id, skill_name) do update
          set batch_id = excluded.batch_id, position = excluded.position, item = excluded.item
      )
      select project_id from ended`,
  );
  for (const { project_id } of ended) {
    host.count("ScansCompleted");
    host.log("info", "scan completed", { project: project_id, scan: id, suggestions: items.length });
  }
  return ended.length > 0;
}

interface Failure {
  error: string;
  dropped?: DroppedItem[];
  /** A condition on each scan: whether replaying its message may try it again. False if the agent may have done the work. */
  canReplay: Sql;
}

/**
 * Fails the open scans that match, in one transaction with the statements of `first`. Their projects keep their earlier
 * items, and will not be skipped as unchanged. Gives how many.
 */
async function failScans(host: Host, db: Postgres, matching: Sql, failure: Failure, ...first: Sql[]): Promise<number> {
  const { error, dropped, canReplay } = failure;
  const now = host.now();
  const ended = await db.inTurn(
    z.object({ id: z.string(), project_id: z.string() }),
    ...first,
    sql`
      with ended as (
        update requests set state = 'failed', send_owed = false, counts = null, call_ends_at = null, can_replay = ${canReplay}
        where state in ('queued', 'scanning') and ${matching}
        returning *
      ), stamped as (
        update projects p set status = 'failed', last_attempt_at = ${now}, scan_failures = scan_failures + 1
        from ended where p.id = ended.project_id
      ), forgotten as (
        delete from event_counts c using ended where c.project_id = ended.project_id
      ), run as (${recordRuns({ status: "failed", error, dropped }, now)})
      select id, project_id from ended`,
  );
  for (const { id, project_id } of ended) {
    host.count("ScansFailed");
    host.log("warn", "scan failed", { project: project_id, scan: id, error });
  }
  return ended.length;
}

/** A scan whose call has no stored answer does not expire: its next delivery, or else `requeueScans`, takes it up. */
export async function expireScans(host: Host, db: Postgres, matching: Sql): Promise<void> {
  const now = host.now();
  const expired = sql`case when state = 'scanning' then deadline <= ${now}
    else greatest(decided_at, claimed_at) <= ${plus(now, -UNCLAIMED_OVERDUE)} end`;
  await failScans(host, db, sql`${matching} and call_ends_at is null and ${expired}`, {
    error: "expired: no result in time",
    canReplay: sql`state = 'queued'`,
  });
}

/**
 * Marks for a new message each scan that may have none left: it was cut off, or was held for the agent's first cost. One that
 * was cut off fails instead if the agent has been called more often than one message allows, since an answer that can never
 * be stored must not be paid for without end.
 */
export async function requeueScans(host: Host, db: Postgres): Promise<void> {
  const now = host.now();
  const hopeless = sql`${isCutOff(now)} and tries > ${MAX_RECEIVES}`;
  await failScans(host, db, hopeless, {
    error: "the scanner could not store the agent's answer; see its log",
    canReplay: sql`false`,
  });
  await db.inTurn(
    z.unknown(),
    sql`update requests set state = 'queued', is_held = false, send_owed = true
      where ${isCutOff(now)} or (state = 'queued' and is_held)`,
  );
}

/** Undefined unless the agent has been called for this scan. */
export async function scanCredential(db: Postgres, id: string): Promise<string | undefined> {
  const [scan] = await db.rows(
    z.object({ credential: z.string() }),
    sql`select credential from requests where id = ${id} and claimed_at is not null`,
  );
  return scan?.credential;
}
