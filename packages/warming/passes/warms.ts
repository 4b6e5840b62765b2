// The table `warms`: a pass's list, in the order of sending. A query is kept only until its warm has an outcome.

import sql from "sql-template-tag";
import * as z from "zod";
import { inBatches } from "../../runtime/batches.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import { MINUTE, plus } from "../../runtime/time.ts";
import type { OpenPass } from "./passes.ts";
import type { Outcome } from "./totals.ts";

/** Of queries, in one statement or its answer. */
const BATCH_BYTES = 2_000_000;
const PAGE_WARMS = 500;

export interface NewWarm {
  position: number;
  project_id: string;
  variant_id: string;
  query: string | null;
  /** That someone reads it. */
  chance: number;
  cost_ms: number;
  life_seconds: number;
  force: boolean;
  /** When the result before it expires. */
  covered_until: Date | null;
  /** Null for one that is to be sent. */
  outcome: Outcome | null;
}

/** Adds nothing to a pass that another planner has replaced. */
export async function storeWarms(db: Postgres, pass: string, warms: AsyncIterable<NewWarm>): Promise<void> {
  for await (const batch of inBatches(warms, { bytes: BATCH_BYTES, size: ({ query }) => (query?.length ?? 0) + 250 })) {
    await db.inTurn(
      z.unknown(),
      sql`
        insert into warms (pass_id, position, project_id, variant_id, query, chance, cost_ms, life_seconds, force, covered_until, outcome)
        select pass.id, position, project_id, variant_id, query, chance, cost_ms, life_seconds, force, covered_until, outcome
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
  /** How the variant's last warm went, and how many in a row were its own fault. */
  record: z.enum(["succeeded", "none", "failed"]),
  failures: z.number(),
});
export type Warm = z.infer<typeof waitingWarm>;

/** The first few hundred warms that have no outcome, in their stored order, without those named. */
export async function readWaiting(
  db: Postgres,
  pass: string,
  without: { projects: string[]; positions: number[] },
): Promise<{ warms: Warm[]; hasMore: boolean }> {
  const rows = await db.rows(
    waitingWarm.extend({ found: z.number() }),
    sql`
      select position, project_id, variant_id, query, force, cost_ms, found, coalesce(v.failures, 0) as failures,
        case when v.outcome in ('warmed', 'already_fresh') then 'succeeded' when v.outcome in ('failed', 'project_gone') then 'failed' else 'none' end as record
      from (
        select *, (count(*) over ())::int as found, sum(octet_length(query)) over (order by position) - octet_length(query) as bytes_before
        from (
          select * from warms
          where pass_id = ${pass} and outcome is null
            and project_id <> all(${without.projects}::text[]) and position <> all(${without.positions}::int[])
          order by position limit ${PAGE_WARMS}
        ) first
      ) page left join warm_variants v using (project_id, variant_id)
      where bytes_before < ${BATCH_BYTES} order by position`,
  );
  const found = rows[0]?.found ?? 0;
  return { warms: rows, hasMore: found === PAGE_WARMS || found > rows.length };
}

export interface EndedWarm {
  position: number;
  outcome: Outcome;
  /** These are absent if it ended with no request. */
  sent_at?: Date;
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
        update warms w set outcome = e.outcome, query = null, sent_at = e.sent_at, ms = e.ms, life_seconds = coalesce(e.life_seconds, w.life_seconds)
        from json_to_recordset(${JSON.stringify(ended)})
          as e(position int, outcome text, sent_at timestamptz, ms int, failures int, expires timestamptz, life_seconds int)
        where w.pass_id = ${pass.id} and w.position = e.position and w.outcome is null
        returning w.project_id, w.variant_id, e.*
      )
      insert into warm_variants as v (project_id, variant_id, outcome, tried_at, failures, fresh_until, life_seconds, ms)
      select project_id, variant_id, outcome, sent_at + ms * interval '1 millisecond', failures, expires, life_seconds,
        case when outcome = 'warmed' then ms end
      from stored where sent_at is not null
      on conflict (project_id, variant_id) do update set outcome = excluded.outcome, tried_at = excluded.tried_at,
        failures = excluded.failures, fresh_until = excluded.fresh_until, ms = coalesce(excluded.ms, v.ms),
        life_seconds = case when excluded.outcome = 'warmed' then excluded.life_seconds else v.life_seconds end`,
    sql`
      update warm_passes set spent_ms = greatest(spent_ms, ${progress.spent_ms}), requests = greatest(requests, ${progress.requests}),
        last_success = greatest(last_success, ${progress.last_success}), throttled = greatest(throttled, ${progress.throttled}),
        problem = ${progress.problem}, rate_limited = ${progress.rate_limited},
        paused_until = ${progress.paused_until}, pauses = ${JSON.stringify(progress.pauses)}
      where id = ${pass.id}
      returning ends_at > ${now} as is_open,
        to_json(array(select project_id from deleted_projects where deleted_at > ${plus(pass.started_at, -MINUTE)})) as deleted`,
  );
  return found;
}
