// Did users still wait for a result that should have been there? A warm is missed if a user had its text computed again
// while its result should have lasted. This needs no model of the cache, and no read of its own: the planner has each
// variant's last warm and its later computations at hand.

import sql, { type Sql } from "sql-template-tag";
import * as z from "zod";
import { duration, wholePercent } from "../../presentation/words.ts";
import { inBatches } from "../../runtime/batches.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import { DAY, plus, SECOND } from "../../runtime/time.ts";
import type { KnownVariant } from "../forecast/due.ts";
import { measuredCost, SURE_SHARE_OF_LIFE, servesUntil } from "../forecast/history.ts";

/** With fewer expected reads than this, the share is mostly chance. */
const LEAST_READS = 30;
const ALARMING_SHARE = 0.4;
/**
 * One forced refresh misses all the warms of a dashboard. In a fleet of 20, a few of those make up 40% of a quiet day's
 * reads. So with two standard errors taken off, an alarming share must still be over what forced refreshes usually give.
 */
const BEYOND_CHANCE = { standardErrors: 2, share: 0.3 };

export const USUAL_CAUSES =
  "The usual causes are no cache, a cache for each server or each user, a shorter life, a cache that is emptied on the clock, one that is too small, or many forced refreshes.";

export interface MissedWarm {
  variant_id: string;
  /** When it was answered, in epoch seconds. */
  at: number;
}

/** The variant's last warm, if that was missed. */
export function missedWarm(known: KnownVariant, hitsSeen: boolean): MissedWarm | undefined {
  const { variant_id, history, last_warm: warm } = known;
  if (warm?.outcome !== "warmed") return undefined;
  // The log has the time at which a computation ended. One that began before the warm was answered could not have hit.
  const from = warm.at + (measuredCost(history) ?? 0) / SECOND;
  const until = servesUntil(warm.at, SURE_SHARE_OF_LIFE * (warm.life ?? known.life), known, warm.planned_at);
  // Where hits are not logged, every request in the log is a computation.
  const byUsers = hitsSeen
    ? history.computed.map(([time]) => time).filter((time) => !history.warmed.includes(time))
    : history.asked;
  return byUsers.some((time) => time > from && time < until) ? { variant_id, at: warm.at } : undefined;
}

/** A mark is a flag, so a warm counts once, however many users missed it and however often that is found. */
export async function markMissed(db: Postgres, missed: MissedWarm[]): Promise<void> {
  for await (const batch of inBatches(missed, { count: 50_000 })) {
    await db.inTurn(
      z.unknown(),
      sql`
        update warms w set missed = true from json_to_recordset(${JSON.stringify(batch)}) as m(variant_id text, at float8)
        where w.variant_id = m.variant_id and w.outcome = 'warmed' and not w.missed
          and abs(date_part('epoch', w.sent_at) + w.ms / 1000.0 - m.at) < 0.01`,
    );
  }
}

/** What a settled pass keeps of its missed warms. */
export const passMisses = z.object({
  ms: z.number(),
  /** The sum of the squares of each project's part of `ms`. A project's warms are missed together, as one event. */
  squares: z.number(),
});

export function missesAmong(
  warms: { project_id: string; cost_ms: number; missed: boolean }[],
): z.infer<typeof passMisses> {
  const byProject = Map.groupBy(
    warms.filter(({ missed }) => missed),
    ({ project_id }) => project_id,
  );
  const parts = [...byProject.values()].map((some) => some.reduce((sum, { cost_ms }) => sum + cost_ms, 0));
  return { ms: parts.reduce((sum, ms) => sum + ms, 0), squares: parts.reduce((sum, ms) => sum + ms ** 2, 0) };
}

export interface Missed {
  /** The query time of the warms that were missed. */
  seconds: number;
  /** The query time that the forecast expected all the warms to spare. */
  forecast_seconds: number;
  share: number;
}

/** `missed` is as `status --json` gives it. */
export interface JudgedMisses {
  missed: Missed;
  isAlarming: boolean;
}

async function judgeMisses(db: Postgres, passes: Sql): Promise<JudgedMisses | undefined> {
  const [sums] = await db.rows(
    passMisses.extend({ forecast_ms: z.number() }),
    sql`
      select sum((payoff -> 'missed' ->> 'ms')::float8) as ms, sum((payoff -> 'missed' ->> 'squares')::float8) as squares,
        sum((payoff ->> 'forecast_saved_ms')::float8) as forecast_ms
      from warm_passes where payoff ->> 'missed' is not null and ${passes}
      having sum((payoff ->> 'forecast_read')::float8) >= ${LEAST_READS}`,
  );
  if (!sums) return undefined;
  const { ms, squares, forecast_ms } = sums;
  const share = Math.min(ms / forecast_ms, 1);
  const leastShare = (ms - BEYOND_CHANCE.standardErrors * Math.sqrt(squares)) / forecast_ms;
  return {
    missed: { seconds: ms / SECOND, forecast_seconds: forecast_ms / SECOND, share },
    isAlarming: share >= ALARMING_SHARE && leastShare >= BEYOND_CHANCE.share,
  };
}

/** Of the settled passes that began at `since` or later. Undefined if too few reads were expected of them. */
export function readMissed(db: Postgres, since: Date): Promise<JudgedMisses | undefined> {
  return judgeMisses(db, sql`started_at >= ${since}`);
}

/** Of the passes that were settled in the last day, which is what the alarm goes by. */
export function readLatelyMissed(db: Postgres, now: Date): Promise<JudgedMisses | undefined> {
  return judgeMisses(db, sql`settled_at > ${plus(now, -DAY)}`);
}

export function describeMissed({ seconds, forecast_seconds, share }: Missed): string {
  const [missed, forecast] = [seconds, forecast_seconds].map((value) => duration(value * SECOND));
  return `users waited ${missed} for results that a warm should have had ready, which is ${wholePercent(share)} of the ${forecast} that the warms were expected to spare`;
}
