// The record of a pass.

import { randomUUID } from "node:crypto";
import sql, { type Sql } from "sql-template-tag";
import * as z from "zod";
import type { Postgres } from "../../runtime/postgres.ts";
import type { Message } from "../../runtime/queue.ts";
import { deleteInBatches } from "../../runtime/retention.ts";
import { DAY, floorTo, HOUR, plus, SECOND } from "../../runtime/time.ts";
import type { WarmingSettings } from "../settings.ts";

const PASS_RETENTION = 90 * DAY;
/** A limit may bind only in the week's busiest hour. */
const LIMIT_MEMORY = 7 * DAY;

/** A message holds no work. It tells a warmer to take the best that is waiting, from `at` on. */
export const warmMessage = z.object({ pass_id: z.string(), at: z.coerce.date().optional(), seat: z.int().default(0) });
export type WarmMessage = z.infer<typeof warmMessage>;

export function toMessage(message: WarmMessage, now: Date): Message {
  return {
    body: JSON.stringify(message),
    delaySeconds: Math.max((message.at ?? now).getTime() - now.getTime(), 0) / SECOND,
  };
}

export interface PassPlan {
  id: string;
  /** The pass ends an hour after this. */
  time: Date;
  /** It starts each project at its own offset, and honours a wait that the application asked of an earlier pass. */
  scheduled: boolean;
  /** It warms the whole selection, not only what is due. */
  whole: boolean;
}

export function scheduledPass(eventTime: Date): PassPlan {
  const time = floorTo(eventTime, HOUR);
  return { id: time.toISOString(), time, scheduled: true, whole: false };
}

export function manualPass(now: Date, whole: boolean): PassPlan {
  return { id: `manual-${randomUUID()}`, time: now, scheduled: false, whole };
}

/** The warms of a row of `warm_passes` that have no outcome. */
const REST = sql`greatest(shapes - warmed - already_fresh - failed - backed_off - project_gone - over_budget - withheld, 0)`;

/**
 * Records a pass and ends those before it. Undefined if the pass is over, or has been planned. `rate_limited` is true
 * if a limit on the whole key has lately cut a pass short.
 */
export async function startPass(
  db: Postgres,
  plan: PassPlan,
  settings: WarmingSettings,
  now: Date,
): Promise<{ rate_limited: boolean } | undefined> {
  const endsAt = plus(plan.time, HOUR);
  const [unplanned] = await db.inTurn(
    z.object({ rate_limited: z.boolean() }),
    sql`
      with started as (
        insert into warm_passes (id, started_at, ends_at, whole, fresh_seconds, budget_ms, rate_limited)
        select ${plan.id}, ${now}, ${endsAt}, ${plan.whole}, ${settings.WEB_ANALYTICS_WARMING_FRESH_SECONDS},
          ${settings.WEB_ANALYTICS_WARMING_BUDGET_SECONDS * SECOND},
          exists (select from warm_passes where started_at > ${plus(now, -LIMIT_MEMORY)} and rate_limited and throttled > 0 and ${REST} > shapes / 20)
        where ${endsAt > now}::boolean on conflict do nothing returning id
      )
      update warm_passes set ends_at = ${now} where ends_at > ${now} and exists (select from started)`,
    sql`select rate_limited from warm_passes where id = ${plan.id} and shapes is null and ends_at > ${now}`,
  );
  return unplanned;
}

export function stopPass(db: Postgres, id: string, why: string, now: Date): Promise<void> {
  return db.run(sql`update warm_passes set stopped = ${why}, ends_at = ${now} where id = ${id} and ends_at > ${now}`);
}

/** Gives, once, how many warms were dropped by the passes that have run out of time since the last call. */
export async function takeDropped(db: Postgres, now: Date): Promise<number> {
  const ended = await db.rows(
    z.object({ dropped: z.number() }),
    sql`update warm_passes set reported = true where not reported and ends_at <= ${now}
      returning case when stopped is null then ${REST} else 0 end as dropped`,
  );
  return ended.reduce((sum, { dropped }) => sum + dropped, 0);
}

/** Removes the queries of ended passes, and what is past its retention. */
export async function sweepPasses(db: Postgres, now: Date): Promise<void> {
  // Longer than the longest FRESH_SECONDS, after which a warm's payoff is known and its result is stale.
  const old = plus(now, -8 * DAY);
  const endedBy = (time: Date): Sql => sql`pass_id = any(array(select id from warm_passes where ends_at <= ${time}))`;
  await deleteInBatches(db, "warms", sql`outcome is null and ${endedBy(now)} or ${endedBy(old)}`);
  await deleteInBatches(db, "warm_variants", sql`tried_at < ${old}`);
  await deleteInBatches(db, "warm_passes", sql`started_at < ${plus(now, -PASS_RETENTION)}`);
}

export const OUTCOMES = [
  "warmed",
  "already_fresh",
  "failed",
  "backed_off",
  "project_gone",
  "over_budget",
  "withheld",
] as const;
export type Outcome = (typeof OUTCOMES)[number];

const pass = z.object({
  id: z.string(),
  started_at: z.date(),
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
  /** Answers of 429 or 503. A warm may get several. */
  throttled: z.number(),
  spent_ms: z.number(),
  /** The last failure. */
  problem: z.string().nullable(),
  stopped: z.string().nullable(),
});
export type Pass = z.infer<typeof pass>;

/** Passes, latest first. A warm with no outcome is pending until its pass ends, and dropped from then on. */
export function readPasses(db: Postgres, now: Date, which: { id?: string; limit: number }): Promise<Pass[]> {
  return db.rows(
    pass,
    sql`
      select *, case when ends_at <= ${now} then rest else 0 end as dropped, case when ends_at > ${now} then rest else 0 end as pending
      from warm_passes, ${REST} as rest
      where ${which.id ? sql`id = ${which.id}` : sql`true`} order by started_at desc, ends_at desc limit ${which.limit}`,
  );
}

/** Why a pass did no good, or undefined if it did some, or had nothing to do. */
export function troubleOf({
  stopped,
  warmed,
  already_fresh,
  failed,
  project_gone,
  throttled,
  problem,
}: Pass): string | undefined {
  if (stopped) return `The pass was stopped: ${stopped}.`;
  if (warmed || already_fresh || !(failed || project_gone || throttled)) return undefined;
  const hint = { "HTTP 404": "WARM_URL is probably wrong", "HTTP 401": "WARM_TOKEN is probably wrong" }[problem ?? ""];
  return `No warm succeeded${problem ? `; the last failure was "${problem}"` : ""}${hint ? `, so ${hint}` : ""}.`;
}
