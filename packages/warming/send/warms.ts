// The table `warms`: a pass's list, in the order of sending. A query is kept only until its warm has an outcome.

import sql, { type Sql } from "sql-template-tag";
import * as z from "zod";
import { inBatches } from "../../runtime/batches.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import { MINUTE, plus } from "../../runtime/time.ts";
import type { CacheClock } from "../forecast/history.ts";
import type { Outcome } from "../payoff/totals.ts";
import type { OpenPass } from "./passes.ts";

/** The most bytes of queries in one statement or its answer. */
const BATCH_BYTES = 2_000_000;
const PAGE_WARMS = 500;
/**
 * A requested warm's position is its place in its request times this, plus the request's turn. Turns come from the
 * sequence `warm_request_turns`, which wraps around at this number.
 */
export const TURNS = 4_000_000;

export interface NewWarm {
  position: number;
  project_id: string;
  variant_id: string;
  query: string | null;
  /** The chance that someone reads it. */
  chance: number;
  cost_ms: number;
  life_seconds: number;
  clock: CacheClock | null;
  force: boolean;
  /** When the result before it expires. */
  covered_until: Date | null;
  /** In the last pass that tried its project, all of that project's warms failed. */
  project_failed: boolean;
  /** Null for one that is to be sent. */
  outcome: Outcome | null;
  request_id?: string;
}

/** Adds nothing to a pass that another planner has replaced. */
export async function storeWarms(
  db: Postgres,
  pass: string,
  warms: Iterable<NewWarm> | AsyncIterable<NewWarm>,
): Promise<void> {
  for await (const batch of inBatches(warms, { bytes: BATCH_BYTES, size: ({ query }) => (query?.length ?? 0) + 250 })) {
    await db.inTurn(
      z.unknown(),
      sql`
        insert into warms (pass_id, position, project_id, variant_id, query, chance, cost_ms, life_seconds, clock, force, covered_until, project_failed, outcome, request_id)
        select pass.id, position, project_id, variant_id, query, chance, cost_ms, life_seconds, clock, force, covered_until, project_failed, outcome, request_id
        from json_populate_recordset(null::warms, ${JSON.stringify(batch)}) w, (select id from warm_passes where id = ${pass}) pass
        where not exists (select from deleted_projects d where d.project_id = w.project_id)
        on conflict do nothing`,
    );
  }
}

const waitingWarm = z.object({
  position: z.number(),
  project_id: z.string(),
  variant_id: z.string(),
  query: z.string(),
  force: z.boolean(),
  cost_ms: z.number(),
  project_failed: z.boolean(),
  /** The variant's last warm in an earlier pass failed. Among requested warms, one in the same pass counts too. */
  variant_failed: z.boolean(),
  /** How many of the variant's last warms in a row failed by its own fault. */
  failures: z.number(),
});
export type Warm = z.infer<typeof waitingWarm>;

/** Warms that a read is to pass over. */
interface PassedOver {
  projects: string[];
  positions: number[];
}

function isWaiting(pass: OpenPass, { projects, positions }: PassedOver): Sql {
  return sql`pass_id = ${pass.id} and outcome is null and project_id <> all(${projects}::text[]) and position <> all(${positions}::int[])`;
}

/** The columns of `waitingWarm`, for a row of `warms` that is joined with its row `v` of `warm_variants`. */
function warmColumns({ started_at, requested }: OpenPass): Sql {
  return sql`position, project_id, variant_id, query, force, cost_ms, project_failed, coalesce(v.failures, 0) as failures,
    coalesce(v.outcome in ('failed', 'project_gone') and (${requested} or v.planned_at is distinct from ${started_at}), false) as variant_failed`;
}

/** The first few hundred warms that have no outcome, in their stored order. */
export async function readWaiting(
  db: Postgres,
  pass: OpenPass,
  without: PassedOver,
): Promise<{ warms: Warm[]; hasMore: boolean }> {
  const rows = await db.rows(
    waitingWarm.extend({ found: z.number() }),
    sql`
      select ${warmColumns(pass)}, found
      from (
        select *, (count(*) over ())::int as found, sum(octet_length(query)) over (order by position) - octet_length(query) as bytes_before
        from (select * from warms where ${isWaiting(pass, without)} order by position limit ${PAGE_WARMS}) first
      ) page left join warm_variants v using (project_id, variant_id)
      where bytes_before < ${BATCH_BYTES} order by position`,
  );
  const found = rows[0]?.found ?? 0;
  return { warms: rows, hasMore: found === PAGE_WARMS || found > rows.length };
}

/**
 * A waiting warm from anywhere in the pass, by chance. A project whose last warm failed is drawn only after all others,
 * and then the one that failed longest ago, so that each draw tries other projects than the draws before it.
 */
export async function drawWaiting(
  db: Postgres,
  pass: OpenPass,
  without: PassedOver,
  round: number,
): Promise<Warm | undefined> {
  const seed = `${pass.started_at.toISOString()} ${round} `;
  const [warm] = await db.rows(
    waitingWarm,
    sql`
      select ${warmColumns(pass)}
      from (
        select * from warms where ${isWaiting(pass, without)} and project_id = (
          select project_id
          from (select distinct project_id from warms where ${isWaiting(pass, without)}) waiting
            left join lateral (
              select outcome, tried_at from warm_variants where project_id = waiting.project_id order by tried_at desc limit 1
            ) last on true
          order by case when last.outcome in ('failed', 'project_gone') then last.tried_at end nulls first, md5(${seed} || project_id)
          limit 1)
      ) drawn left join warm_variants v using (project_id, variant_id)
      order by coalesce(v.outcome in ('failed', 'project_gone'), false), md5(${seed} || position) limit 1`,
  );
  return warm;
}

export interface EndedWarm {
  position: number;
  outcome: Outcome;
  /** Why it failed. */
  problem?: string;
  /** It failed in what may be an outage, and will be sent again. Only its variant's row is to show the failure. */
  is_put_back?: boolean;
  /** These are absent if it ended with no request. */
  sent_at?: Date;
  answered_at?: Date;
  /** What it took from the budget. For a success, that is its duration. */
  ms?: number;
  failures?: number;
  /** As the application's answer gave them. */
  expires?: Date;
  life_seconds?: number;
}

/** What a sender has used of its pass, and the waits that it must keep. Each is a total, so a repeat does no harm. */
export type Progress = Pick<
  OpenPass,
  "spent_ms" | "requests" | "last_success" | "throttled" | "problem" | "rate_limited" | "paused_until" | "pauses"
>;

/** A pass's `pauses`, without the names of deleted projects. */
export function withoutDeleted(pauses: Sql): Sql {
  const kept = (key: "waits" | "given_up"): Sql => sql`(
    select coalesce(jsonb_agg(entry), '[]') from jsonb_array_elements(${pauses} -> ${key}::text) entry
    where entry ->> 0 not in (select project_id from deleted_projects))`;
  return sql`${pauses} || jsonb_build_object('waits', ${kept("waits")}, 'given_up', ${kept("given_up")})`;
}

const standing = z.object({ is_open: z.boolean(), deleted: z.array(z.string()) });

/** Gives whether the pass is still open, and the projects that were deleted since about its start. */
export async function saveProgress(
  db: Postgres,
  pass: OpenPass,
  progress: Progress,
  ended: EndedWarm[],
  now: Date,
): Promise<z.infer<typeof standing>> {
  const [found = { is_open: false, deleted: [] }] = await db.inTurn(
    standing,
    sql`
      with stored as (
        update warms w set outcome = case when e.is_put_back is not true then e.outcome end,
          query = case when e.is_put_back then w.query end, sent_at = e.sent_at, ms = e.ms, life_seconds = coalesce(e.life_seconds, w.life_seconds)
        from json_to_recordset(${JSON.stringify(ended)})
          as e(position int, outcome text, is_put_back boolean, sent_at timestamptz, answered_at timestamptz, ms int,
            failures int, expires timestamptz, life_seconds int)
        where w.pass_id = ${pass.id} and w.position = e.position and w.outcome is null
        returning w.project_id, w.variant_id, e.*
      )
      insert into warm_variants as v (project_id, variant_id, outcome, planned_at, tried_at, failures, fresh_until, life_seconds, ms, requested)
      select distinct on (project_id, variant_id) project_id, variant_id, case when outcome = 'project_gone' then 'failed' else outcome end,
        ${pass.started_at}, answered_at, failures, expires, life_seconds,
        case when outcome = 'warmed' then ms end, ${pass.requested}
      from stored where sent_at is not null order by project_id, variant_id, sent_at desc
      on conflict (project_id, variant_id) do update set outcome = excluded.outcome, planned_at = excluded.planned_at,
        requested = excluded.requested,
        tried_at = excluded.tried_at, failures = excluded.failures, fresh_until = excluded.fresh_until, ms = coalesce(excluded.ms, v.ms),
        life_seconds = case when excluded.outcome = 'warmed' then excluded.life_seconds else v.life_seconds end`,
    sql`
      update warm_passes set spent_ms = greatest(spent_ms, ${progress.spent_ms}), requests = greatest(requests, ${progress.requests}),
        last_success = greatest(last_success, ${progress.last_success}), throttled = greatest(throttled, ${progress.throttled}),
        problem = ${progress.problem}, rate_limited = ${progress.rate_limited},
        paused_until = ${progress.paused_until}, pauses = ${withoutDeleted(sql`${JSON.stringify(progress.pauses)}::jsonb`)}
      where id = ${pass.id}
      returning ends_at > ${now} as is_open,
        to_json(array(select project_id from deleted_projects where deleted_at > ${plus(pass.started_at, -MINUTE)})) as deleted`,
  );
  return found;
}
