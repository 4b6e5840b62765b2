// What became of a pass's warms. The totals are counted from `warms` until the pass is closed, and stored from then on.

import sql, { join, raw, type Sql } from "sql-template-tag";
import * as z from "zod";
import { counted } from "../../presentation/words.ts";
import { InputError } from "../../runtime/errors.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import { plus } from "../../runtime/time.ts";
import { WARM_TIMEOUT } from "../application/warm.ts";

export const OUTCOMES = [
  "warmed",
  "already_fresh",
  "failed",
  "backed_off",
  "project_gone",
  "over_budget",
  // Only in passes from before release 0.9, which left a share of the projects unwarmed for comparison.
  "withheld",
] as const;
export type Outcome = (typeof OUTCOMES)[number];

/** By then, the last requests of a pass that has ended have their outcomes. */
const CLOSE_AFTER = 3 * WARM_TIMEOUT;

const COLUMNS = raw(OUTCOMES.join(", "));

/** The projects that answered a 404 in the row `pass`, though another of their queries has lately worked. They are not gone. */
const STILL_THERE = sql`
  select project_id from warms not_found
  where pass_id = pass.id and outcome = 'project_gone' and sent_at is not null and exists (
    select from warm_variants v
    where v.project_id = not_found.project_id and v.outcome in ('warmed', 'already_fresh')
      and v.tried_at > pass.started_at - interval '24 hours')`;

/** A column for each outcome, counted over the warms of the row `pass` that meet a condition. */
function countedAmong(condition: Sql): Sql {
  return sql`
    select ${join(OUTCOMES.map((outcome) => sql`count(*) filter (where outcome = ${outcome})::int as ${raw(outcome)}`))}
    from (
      select case
        when outcome is null and pass.limit_reached then 'over_budget'
        when outcome = 'project_gone' and project_id in (${STILL_THERE}) then 'failed'
        else outcome end as outcome
      from warms where pass_id = pass.id and ${condition}
    ) each_warm`;
}

const COUNTED = countedAmong(sql`not pass.closed`);

function withoutOutcome(totals: string): Sql {
  return raw(`greatest(pass.shapes - ${OUTCOMES.map((outcome) => `${totals}.${outcome}`).join(" - ")}, 0)`);
}

/** Freezes the totals of passes that have ended, and gives those passes. */
export async function closePasses(db: Postgres, now: Date): Promise<Pass[]> {
  const closed = await db.rows(
    z.object({ id: z.string() }),
    sql`
      update warm_passes pass set closed = true, (${COLUMNS}) = (${COUNTED})
      where not closed and ends_at <= ${plus(now, -CLOSE_AFTER)} returning id`,
  );
  return (await Array.fromAsync(closed, ({ id }) => readPasses(db, now, { id, limit: 1 }))).flat();
}

const pass = z.object({
  id: z.string(),
  started_at: z.date(),
  /** It holds the warms that the application asked for in its hour. */
  requested: z.boolean(),
  /** The warms that were due. Null until the pass is planned. */
  shapes: z.number().nullable(),
  warmed: z.number(),
  already_fresh: z.number(),
  failed: z.number(),
  backed_off: z.number(),
  project_gone: z.number(),
  over_budget: z.number(),
  withheld: z.number(),
  dropped: z.number(),
  pending: z.number(),
  /** HTTP requests, and how many of them got a 429 or a 503. A warm may take several. */
  requests: z.number(),
  throttled: z.number(),
  spent_ms: z.number(),
  /** The last failure. */
  problem: z.string().nullable(),
  /** Why warms failed or got a 404, the most common cause first. */
  causes: z.array(z.object({ problem: z.string(), warms: z.number() })),
  stopped: z.string().nullable(),
});
export type Pass = z.infer<typeof pass>;

/**
 * Passes, latest first: one by its `id`, or else the scheduled and manual ones, or with `requested` those of requested
 * warms. With `hasSent`, only those that tried to send a request. A warm with no outcome is pending until its pass ends, and dropped from then on.
 */
export function readPasses(
  db: Postgres,
  now: Date,
  which: { id?: string; requested?: true; hasSent?: true; limit: number },
): Promise<Pass[]> {
  return db.rows(
    pass,
    sql`
      select id, started_at, requested, shapes, requests, throttled, spent_ms, problem, stopped, totals.*,
        case when has_ended then rest else 0 end as dropped, case when has_ended then 0 else rest end as pending,
        (select coalesce(jsonb_agg(jsonb_build_object('problem', cause -> 0, 'warms', cause -> 1) order by cause -> 1 desc, cause -> 0), '[]')
          from jsonb_array_elements(pauses -> 'causes') cause) as causes
      from (
        select *, closed or ends_at <= ${now} as has_ended from warm_passes
        where ${which.id ? sql`id = ${which.id}` : sql`requested = ${which.requested ?? false}`}
          and ${which.hasSent ? sql`(requests > 0 or problem is not null)` : sql`true`}
        order by seq desc limit ${which.limit}
      ) pass,
      lateral (select ${COLUMNS} where pass.closed union all select * from (${COUNTED}) counted where not pass.closed) totals,
      ${withoutOutcome("totals")} as rest
      order by seq desc`,
  );
}

export const requestTotals = pass
  .pick({
    warmed: true,
    already_fresh: true,
    failed: true,
    project_gone: true,
    over_budget: true,
    dropped: true,
    stopped: true,
  })
  .extend({
    id: z.string(),
    project_id: z.string(),
    requested_at: z.date(),
    pending: z.number().nullable().describe("Null until the request has been planned"),
  });
export type RequestTotals = z.infer<typeof requestTotals>;

/** Of one request of the application's. */
export async function readRequest(db: Postgres, id: string, now: Date): Promise<RequestTotals> {
  const [found] = await db.rows(
    requestTotals,
    sql`
      select r.id, project_id, requested_at, totals.*, case when has_ended then rest else 0 end as dropped,
        case when has_ended then 0 when planned_calls = calls then rest end as pending,
        case when rest > 0 or planned_calls < calls then stopped end as stopped
      from warm_requests r join (select *, ends_at <= ${now} as has_ended from warm_passes) pass on pass.id = r.pass_id,
        lateral (${countedAmong(sql`request_id = r.id`)}) totals,
        lateral (select count(*)::int as rest from warms where request_id = r.id and outcome is null and not limit_reached) unsent
      where r.id = ${id}`,
  );
  if (!found) throw new InputError(`There is no request "${id}". An id is kept for a day.`, 404);
  return found;
}

const HINTS: Record<string, string> = {
  "HTTP 401": "WARM_TOKEN is probably wrong",
  "HTTP 403": "WARM_TOKEN is probably wrong, or it or the profile's warm.jwt.claims lack a permission",
  "HTTP 404": "WARM_URL is probably wrong",
  "HTTP 405": "the profile's warm.method is probably wrong",
};

/** Why a pass did no good, or undefined if it did some, or had no failure. */
export function whyAllFailed({ warmed, already_fresh, problem }: Pass): string | undefined {
  if (warmed || already_fresh || !problem) return undefined;
  return `No warm succeeded; the last failure was "${problem}"${HINTS[problem] ? `, so ${HINTS[problem]}` : ""}.`;
}

/** A sentence for each reason why warms of a pass have failed, or are held up by failures. */
export function describeFailures({ causes, problem, failed, backed_off, dropped, pending }: Pass): string[] {
  const sentences = causes.map((cause) => `${counted(cause.warms, "warm")} failed: ${cause.problem}.`);
  // The warms that an outage holds up have not failed, so no cause is counted for them.
  const isListed = causes.some((cause) => cause.problem === problem);
  if (problem && !isListed && (dropped || pending || (failed && !causes.length)))
    sentences.push(`The last request that failed: ${problem}.`);
  if (backed_off) sentences.push(`The pass left out ${counted(backed_off, "warm")} that failed in earlier passes.`);
  return sentences;
}

/** For someone who has waited for a pass or a request: why it did not do what they asked, or undefined if it did. */
export function troubleOf(totals: Pass | RequestTotals): string | undefined {
  const { stopped, dropped, pending, warmed, already_fresh, failed, project_gone } = totals;
  const unsent = `${counted(dropped, "warm")} unsent`;
  if (stopped) return `Sending was stopped: ${stopped}.${dropped ? ` That left ${unsent}.` : ""}`;
  if (pending !== 0)
    return "Warms are still pending, but nothing is sending them. `forerunner doctor` checks the warm queue.";
  // Only a pass records its last failure.
  const allFailed = "problem" in totals && whyAllFailed(totals);
  if (allFailed) return allFailed;
  if (dropped) return `Time ran out, with ${unsent}.`;
  if (failed + project_gone > 0 && warmed + already_fresh === 0)
    return "No warm succeeded. `forerunner status` shows why.";
  return undefined;
}
