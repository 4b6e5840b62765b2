// The table `warm_passes`. A pass is started, then planned, then sent until it ends. Later it is closed, which freezes
// its totals (totals.ts), and at last settled, which adds its payoff (settle.ts).
//
// The warms that the application asks for in one clock hour are also a pass. It runs beside the others, neither ends them
// nor is ended by them, and gains warms for as long as its hour lasts.
//
// Despite its name, the column `shapes` counts the pass's warms. It is null until the pass has been planned, so the
// statements here use it to tell whether it has.

import { randomUUID } from "node:crypto";
import sql from "sql-template-tag";
import * as z from "zod";
import { isLeased } from "../../runtime/lease.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import { deleteInBatches } from "../../runtime/retention.ts";
import { DAY, floorTo, HOUR, plus, SECOND } from "../../runtime/time.ts";
import type { PassKind } from "../forecast/due.ts";
import { PASS_PERIOD } from "../forecast/timing.ts";
import type { WarmingSettings } from "../settings.ts";
import { MAX_TTL_SECONDS } from "../settings.ts";

const PASS_RETENTION = 90 * DAY;
const REQUEST_RETENTION = DAY;
/** By then a warm's result is stale, and its payoff is known. */
const WARM_RETENTION = MAX_TTL_SECONDS * SECOND + DAY;

export interface NewPass {
  id: string;
  kind: PassKind;
  time: Date;
  ends_at: Date;
  /** Every project's data has changed. */
  force?: boolean;
}

function newPass(kind: PassKind, time: Date): NewPass {
  return { id: randomUUID(), kind, time, ends_at: plus(time, PASS_PERIOD * SECOND) };
}

export function scheduledPass(eventTime: Date): NewPass {
  return newPass("scheduled", floorTo(eventTime, PASS_PERIOD * SECOND));
}

export function manualPass(now: Date, kind: "due" | "whole", force = false): NewPass {
  return { ...newPass(kind, now), force };
}

/** It stays open for a second hour, so that a request in the last second of the first is still sent. */
export function requestedPass(now: Date): NewPass {
  const time = floorTo(now, HOUR);
  return { id: `requested-${time.toISOString().slice(0, 13)}`, kind: "requested", time, ends_at: plus(time, 2 * HOUR) };
}

/**
 * Records a pass, and ends those before it. False if it is a repeat: the last scheduled pass is of the same hour, and
 * has been planned. If that one's planner failed or is still at work, this pass takes its place.
 */
export async function startPass(db: Postgres, pass: NewPass, settings: WarmingSettings, now: Date): Promise<boolean> {
  const hour = pass.kind === "scheduled" ? pass.time : null;
  // The insert below does nothing if the last scheduled pass has the same hour. A manual pass has none, and always goes in.
  const isStarted = sql`exists (select from warm_passes where id = ${pass.id})`;
  const started = await db.inTurn(
    z.unknown(),
    sql`delete from warm_passes where hour = ${hour} and shapes is null and id <> ${pass.id}`,
    sql`
      insert into warm_passes (id, hour, started_at, ends_at, whole, budget_ms, max_requests)
      select ${pass.id}, ${hour}, ${now}, ${pass.ends_at}, ${pass.kind === "whole"},
        ${settings.BUDGET_SECONDS * SECOND}, ${settings.MAX_REQUESTS}
      where not coalesce(${hour} = (select hour from warm_passes where hour is not null order by seq desc limit 1), false)
      on conflict (id) do nothing`,
    sql`
      update warm_passes set ends_at = ${now}, stopped = 'a later pass took its place'
      where ends_at > ${now} and not closed and not requested and id <> ${pass.id} and ${isStarted}`,
    sql`select where ${isStarted}`,
  );
  return started.length > 0;
}

/** How the payoff will be measured. */
interface PayoffBy {
  /** The application logs its cache hits. */
  hitsSeen: boolean;
  /** The pass's warms were chosen by their chances. */
  byForecast: boolean;
}

/**
 * Opens the pass to a sender, once its warms are stored. A scheduled pass also honours the waits that the application asked of the
 * pass before it. One with nothing to send ends at once.
 */
export async function markPlanned(db: Postgres, { id }: NewPass, payoffBy: PayoffBy, now: Date): Promise<void> {
  await db.inTurn(
    z.unknown(),
    sql`
      update warm_passes pass set hits_seen = ${payoffBy.hitsSeen}, by_forecast = ${payoffBy.byForecast},
        shapes = (select count(*) from warms where pass_id = pass.id),
        ends_at = case when exists (select from warms where pass_id = pass.id and outcome is null) then ends_at else ${now} end,
        pauses = jsonb_strip_nulls(jsonb_build_object('waits', (
          select pauses -> 'waits' from warm_passes before
          where pass.hour is not null and before.seq < pass.seq and before.shapes is not null and not before.requested
          order by before.seq desc limit 1)))
      where id = ${id} and shapes is null`,
  );
}

/** What one sender leaves for the next. */
const pauses = z.object({
  /** Projects that were asked to wait, and until when, in epoch milliseconds. */
  waits: z.array(z.tuple([z.string(), z.number()])).default([]),
  /** Projects that get no further warm, and why. */
  given_up: z.array(z.tuple([z.string(), z.string()])).default([]),
  /** Warms that were throttled, by position, and how often. */
  throttles: z.array(z.tuple([z.number(), z.number()])).default([]),
  /** Why warms have failed, and how many for each cause. */
  causes: z.array(z.tuple([z.string(), z.number()])).default([]),
  /** Pauses of the whole pass since the last success. */
  outages: z.number().default(0),
});
export type Pauses = z.infer<typeof pauses>;

const openPass = z.object({
  id: z.string(),
  is_manual: z.boolean(),
  requested: z.boolean(),
  whole: z.boolean(),
  started_at: z.date(),
  ends_at: z.date(),
  budget_ms: z.number(),
  max_requests: z.number(),
  has_sender: z.boolean(),
  /** The saved HTTP requests of the passes that it shares MAX_REQUESTS with, by their ids. */
  requests_beside: z.record(z.string(), z.number()),
  /** The rest is what earlier senders left. */
  spent_ms: z.number(),
  requests: z.number(),
  /** The number of the latest HTTP request that succeeded, counted from 1, or 0 if none has. */
  last_success: z.number(),
  throttled: z.number(),
  problem: z.string().nullable(),
  rate_limited: z.boolean(),
  paused_until: z.date().nullable(),
  pauses,
});
export type OpenPass = z.infer<typeof openPass>;

/** Whether the row `pass` has a request that is still to be planned. */
const HAS_UNPLANNED = sql`exists (select from warm_requests where pass_id = pass.id and planned_calls < calls)`;
/**
 * Whether the row `pass` has a warm with no outcome. With `exists`, Postgres would expect an early match, and might scan
 * the whole table to find that there is none.
 */
export const HAS_WAITING = sql`((select min(position) from warms where pass_id = pass.id and outcome is null) is not null)`;

/** Those that have something to send: the latest scheduled or manual pass, and the passes of requested warms. */
export function readOpenPasses(db: Postgres, now: Date): Promise<OpenPass[]> {
  const hour = sql`date_trunc('hour', pass.started_at, 'UTC')`;
  return db.rows(
    openPass,
    sql`
      select id, requested, whole, started_at, ends_at, budget_ms, max_requests, spent_ms, requests, last_success, throttled,
        problem, rate_limited, pauses, hour is null and not requested as is_manual, ${isLeased("sender", now)} as has_sender,
        -- With no outage, a pass pauses only because all of its projects must wait. That must not hold up a new request.
        case when (pauses ->> 'outages')::int > 0 or not ${HAS_UNPLANNED} then paused_until end as paused_until,
        (select coalesce(json_object_agg(id, requests), '{}') from warm_passes other
          where other.requested <> pass.requested and other.started_at >= ${hour} and other.started_at < ${hour} + interval '1 hour'
        ) as requests_beside
      from warm_passes pass
      where shapes is not null and ends_at > ${now} and case
        when requested then ${HAS_UNPLANNED} or ${HAS_WAITING}
        else seq = (select seq from warm_passes where not requested order by seq desc limit 1) end
      order by seq`,
  );
}

export function lastEnd(passes: OpenPass[]): Date {
  return new Date(Math.max(...passes.map(({ ends_at }) => ends_at.getTime())));
}

export interface PassEnd {
  /** Why it was given up, if it was. */
  stopped?: string;
  /** Its budget or its requests are used up. */
  limit_reached?: boolean;
}

/** A pass at its limit stays open until its last requests are planned, so that each of them can say what did not fit. */
export async function endPass(db: Postgres, id: string, end: PassEnd, now: Date): Promise<void> {
  const { stopped = null, limit_reached = false } = end;
  await db.inTurn(
    z.unknown(),
    sql`
      update warm_passes pass set ends_at = ${now}, stopped = ${stopped}, limit_reached = ${limit_reached}
      where id = ${id} and ends_at > ${now} and not (${limit_reached} and ${HAS_UNPLANNED})`,
  );
}

/** Removes the warms of closed passes that can have no payoff, with their queries, and all that is past its retention. */
export async function sweepPasses(db: Postgres, now: Date): Promise<void> {
  const old = plus(now, -WARM_RETENTION);
  await deleteInBatches(db, "warm_requests", sql`requested_at < ${plus(now, -REQUEST_RETENTION)}`);
  // A request's outcomes are counted from its warms, so those stay for as long as it does.
  await deleteInBatches(
    db,
    "warms",
    sql`
      pass_id = any(array(select id from warm_passes where closed)) and request_id is null
      and (outcome = 'warmed' and sent_at > ${old} and pass_id = any(array(select id from warm_passes where payoff is null))) is not true`,
  );
  await deleteInBatches(db, "warm_variants", sql`tried_at < ${old}`);
  await deleteInBatches(db, "warm_passes", sql`started_at < ${plus(now, -PASS_RETENTION)}`);
}
