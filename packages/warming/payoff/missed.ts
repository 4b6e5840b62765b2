// Did users still wait for a result that should have been there? A warm is missed if a user had its text computed again
// while its result should have lasted. This needs no model of the cache.

import sql, { type Sql } from "sql-template-tag";
import * as z from "zod";
import { duration, wholePercent } from "../../presentation/words.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import { DAY, plus, SECOND } from "../../runtime/time.ts";
import { SURE_SHARE_OF_LIFE, servesUntil } from "../forecast/history.ts";
import { KIND } from "../ingest/demand.ts";
import type { Logged, SentWarm } from "./hits.ts";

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

/** Our clock and the log's may disagree by this many seconds, so a warm that is logged this soon after ours is ours. */
const CLOCK_SLACK = 300;

/** `ms` is how long the application took to answer it. */
export function wasMissed(warm: SentWarm & { ms: number }, { rows, moves }: Logged): boolean {
  const { planned, sent, ms, cost_ms, life, clock } = warm;
  const answered = sent + ms / SECOND;
  // The log has the time at which a computation ended. One that began before the warm was answered could not have hit.
  const from = answered + cost_ms / SECOND;
  const [replaced = Infinity] = rows.find(([time, kind]) => kind === KIND.warm && time > from + CLOCK_SLACK) ?? [];
  const until = Math.min(servesUntil(answered, SURE_SHARE_OF_LIFE * life, { moves, clock }, planned), replaced);
  return rows.some(([time, kind]) => kind === KIND.computed && time > from && time < until);
}

/** What a settled pass keeps of its missed warms. */
export const passMisses = z.object({
  ms: z.number(),
  /** The sum of the squares of each project's part of `ms`. A project's warms are missed together, as one event. */
  squares: z.number(),
});

export function missesAmong(missed: { project_id: string; cost_ms: number }[]): z.infer<typeof passMisses> {
  const byProject = Map.groupBy(missed, ({ project_id }) => project_id);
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
