// A warmer claims a project's best warms, and releases it with their outcomes.

import sql, { join, raw, type Sql } from "sql-template-tag";
import * as z from "zod";
import type { Postgres } from "../../runtime/postgres.ts";
import { plus, SECOND } from "../../runtime/time.ts";
import { TIMEOUT_SECONDS } from "../../runtime/topology.ts";
import type { ClaimVerdict } from "./blame.ts";
import { fortunes, NO_FORTUNES } from "./blame.ts";
import type { Outcome } from "./passes.ts";
import { BEST } from "./warms.ts";

/** A project's claim takes its warms down to this share of the worth of the best that another project has waiting. */
const NEARLY_AS_GOOD = 0.85;
const WARMS_A_CLAIM = 100;

const date = z.coerce.date();
const claim = z.object({
  pass_id: z.string(),
  project_id: z.string(),
  holder: z.string(),
  ends_at: date,
  whole: z.boolean(),
  fresh_seconds: z.number(),
  rate_limited: z.boolean(),
  /** Some warm of the pass has succeeded. */
  pass_works: z.boolean(),
  /** The part of the budget that this claim may spend. */
  allowance_ms: z.number(),
  fortunes: fortunes.nullable().transform((stored) => stored ?? NO_FORTUNES),
  warms: z.array(
    z.object({
      variant_id: z.string(),
      query: z.string(),
      force: z.boolean(),
      covered_until: date.nullable(),
      tries: z.number(),
      failures: z.number(),
    }),
  ),
});
export type Claim = z.infer<typeof claim>;
export type ClaimedWarm = Claim["warms"][number];

function isOpen(pass: string, now: Date): Sql {
  return sql`pass.id = ${pass} and pass.ends_at > ${now}`;
}

function isPaused(now: Date): Sql {
  return sql`coalesce(pass.paused_until > ${now}, false)`;
}

/** Gives `outcome` to the waiting warms `w` of a pass that match, without a request. */
function writeOff(pass: string, outcome: Outcome, matching: Sql): Sql {
  const counter = raw(outcome);
  return sql`
    with ended as (
      update warms w set outcome = ${outcome}, query = null where w.pass_id = ${pass} and w.outcome is null and ${matching} returning project_id
    ), done as (
      update warm_projects set best = null where pass_id = ${pass} and project_id in (select project_id from ended)
    )
    update warm_passes set ${counter} = ${counter} + (select count(*) from ended) where id = ${pass} and exists (select from ended)`;
}

/**
 * Takes the project with the best waiting warm, and a part of the budget for it. One warmer at a time works on a
 * project, which is what bounds its requests in flight.
 */
export async function claimBest(
  db: Postgres,
  pass: string,
  blocklist: string[],
  now: Date,
): Promise<Claim | undefined> {
  const isHeld = sql`exists (select from warm_projects p where p.pass_id = ${pass} and p.best is not null and p.busy_until > ${now})`;
  const [found] = await db.inTurn(
    claim,
    // A project that is held gets its outcomes from its holder.
    writeOff(
      pass,
      "project_gone",
      sql`w.project_id in (select project_id from warm_projects where project_id = any(${blocklist}::text[]) and busy_until <= ${now})`,
    ),
    writeOff(
      pass,
      "over_budget",
      sql`exists (select from warm_passes pass where ${isOpen(pass, now)} and shapes is not null and spent_ms >= budget_ms and not ${isHeld})`,
    ),
    sql`
      with pass as (
        select * from warm_passes pass where ${isOpen(pass, now)} and not ${isPaused(now)} and spent_ms < budget_ms
      ), ready as (
        select project_id, best, row_number() over (order by best desc, project_id) as place from (
          select project_id, best from warm_projects p
          where p.pass_id = ${pass} and best is not null and ready_at <= ${now} and busy_until <= ${now} and exists (select from pass)
            and not exists (select from deleted_projects d where d.project_id = p.project_id)
          order by best desc limit 2
        ) top
      ), waiting as (
        -- A warm that has been throttled goes last, in case the fault is its own.
        select w.*, row_number() over (order by case when pass.rate_limited then 0 else w.tries end, w.worth desc, w.variant_id) as place
        from warms w, pass where w.pass_id = ${pass} and w.project_id = (select project_id from ready where place = 1) and w.outcome is null
      ), batch as (
        select * from waiting where place <= ${WARMS_A_CLAIM} and (place = 1 or tries = 0 or (select rate_limited from pass) or not exists (select from waiting where tries = 0))
          and worth >= ${NEARLY_AS_GOOD}::float8 * least((select worth from waiting where place = 1), coalesce((select best from ready where place = 2), 0))
      ), held as (
        update warm_projects set holder = gen_random_uuid(), busy_until = ${plus(now, TIMEOUT_SECONDS.warmer * SECOND)}
        where project_id = (select project_id from batch limit 1) returning *
      ), allowed as (
        select least(pass.budget_ms - pass.spent_ms, (select sum(cost_ms) from batch)) as allowance_ms from pass, held
      ), reserved as (
        update warm_passes set spent_ms = spent_ms + allowance_ms from allowed where id = ${pass}
      )
      select held.pass_id, held.project_id, held.holder, held.fortunes, pass.ends_at, pass.whole, pass.fresh_seconds, pass.rate_limited,
        pass.warmed + pass.already_fresh > 0 as pass_works, allowance_ms,
        (select json_agg(warm order by place) from (
          select batch.*, coalesce(v.failures, 0) as failures from batch left join warm_variants v using (project_id, variant_id)
        ) warm) as warms
      from held, pass, allowed`,
  );
  return found;
}

/** For a message that found nothing to claim: when to look again, if others' work or a pause may yet leave some. */
export async function nextLook(
  db: Postgres,
  pass: string,
  now: Date,
): Promise<{ at: Date; paused: boolean } | undefined> {
  const [look] = await db.rows(
    z.object({ at: z.date(), paused: z.boolean() }),
    sql`
      select at, paused from (
        select ${isPaused(now)} as paused, pass.ends_at, case
          when ${isPaused(now)} then pass.paused_until
          -- Claims give back what they do not spend.
          when spent_ms >= budget_ms then ${plus(now, 5 * SECOND)}
          else min(p.busy_until) filter (where p.busy_until > ${now}) end as at
        from warm_passes pass join warm_projects p on p.pass_id = pass.id and p.best is not null
        where ${isOpen(pass, now)} group by pass.id
      ) look where at < ends_at`,
  );
  return look;
}

/** False once the pass has been stopped or paused, or the project deleted. */
export async function isStillHeld(db: Postgres, { pass_id, project_id, holder }: Claim, now: Date): Promise<boolean> {
  const held = await db.rows(
    z.unknown(),
    sql`select from warm_projects p, warm_passes pass where p.project_id = ${project_id} and p.holder = ${holder} and ${isOpen(pass_id, now)} and not ${isPaused(now)}`,
  );
  return held.length > 0;
}

const released = z.object({
  /** When the project's next warm may be sent; null if it has none. */
  more_at: z.date().nullable(),
  suspects: z.number(),
  projects: z.number(),
  pass_works: z.boolean(),
});
export type Released = z.infer<typeof released>;

/** Stores a claim's results, once, and frees its project. Undefined if the claim was no longer held. */
export async function releaseClaim(
  db: Postgres,
  { pass_id, project_id, holder, allowance_ms }: Claim,
  verdict: ClaimVerdict,
  now: Date,
): Promise<Released | undefined> {
  const { results, fortunes, suspicion } = verdict;
  const isHeld = sql`exists (select from warm_projects where project_id = ${project_id} and holder = ${holder})`;
  const count = (outcome: Outcome): Sql =>
    sql`${raw(outcome)} = ${raw(outcome)} + (select count(*) from stored where outcome = ${outcome})`;
  const succeeded = results.some(({ outcome }) => outcome === "warmed" || outcome === "already_fresh");
  const [after] = await db.inTurn(
    released,
    sql`
      with result as (
        select * from json_to_recordset(${JSON.stringify(results)}) as result(variant_id text, outcome text, tries int, sent_at timestamptz,
          ms int, failures int, backed_off_until timestamptz, fresh_until timestamptz)
        where ${isHeld}
      ), stored as (
        update warms w set outcome = r.outcome, tries = r.tries, sent_at = r.sent_at, ms = r.ms, query = case when r.outcome is null then w.query end
        from result r where w.pass_id = ${pass_id} and w.project_id = ${project_id} and w.variant_id = r.variant_id and w.outcome is null
        returning w.outcome
      ), remembered as (
        insert into warm_variants as v (project_id, variant_id, outcome, tried_at, failures, backed_off_until, fresh_until, ms)
        select ${project_id}, variant_id, outcome, sent_at, failures, backed_off_until, fresh_until, case when outcome = 'warmed' then ms end
        from result where outcome is not null
        on conflict (project_id, variant_id) do update set outcome = excluded.outcome, tried_at = excluded.tried_at, failures = excluded.failures,
          backed_off_until = excluded.backed_off_until, fresh_until = excluded.fresh_until, ms = coalesce(excluded.ms, v.ms)
      )
      update warm_passes set ${join((["warmed", "already_fresh", "failed", "project_gone", "withheld"] as const).map(count))},
        spent_ms = spent_ms + ${verdict.spentMs - allowance_ms}, throttled = throttled + ${verdict.throttled},
        problem = coalesce(${verdict.problem ?? null}, problem), suspicion = coalesce(${suspicion ?? null}, suspicion),
        suspects = case
          when ${suspicion ?? null}::text is null then case when ${succeeded}::boolean then '{}' else suspects end
          when ${succeeded}::boolean or suspicion is distinct from ${suspicion ?? null} then array[${project_id}]
          else array_append(array_remove(suspects[greatest(cardinality(suspects) - 30, 1):], ${project_id}), ${project_id}) end
      where id = ${pass_id} and ${isHeld}`,
    ...(verdict.rest ? [writeOff(pass_id, verdict.rest, sql`w.project_id = ${project_id} and ${isHeld}`)] : []),
    sql`
      update warm_projects p set holder = null, busy_until = ${now}, best = ${BEST},
        -- A newer pass may have taken the project on meanwhile.
        ready_at = case
          when p.pass_id <> pass.id then p.ready_at
          when ${verdict.halted}::boolean or not exists (
            select from warms w where w.pass_id = pass.id and w.project_id = p.project_id and w.outcome is null and w.tries = 0
          ) then ${plus(now, verdict.waitMs)}
          else ${now} end,
        fortunes = case when p.pass_id = pass.id then ${JSON.stringify(fortunes)}::jsonb end
      from warm_passes pass where pass.id = ${pass_id} and p.project_id = ${project_id} and p.holder = ${holder}
      returning case when p.pass_id = pass.id and p.best is not null then p.ready_at end as more_at,
        cardinality(pass.suspects) as suspects, pass.warmed + pass.already_fresh > 0 as pass_works,
        (select count(*)::int from (select from warm_projects where pass_id = pass.id and ${suspicion === "unauthorized"}::boolean limit 10) few) as projects`,
  );
  return after;
}
