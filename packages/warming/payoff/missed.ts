// Did users still wait for a result that should have been there? A warm is missed if a user had its text computed again
// while its result should have lasted. This needs no model of the cache.

import sql, { type Sql } from "sql-template-tag";
import * as z from "zod";
import { duration, wholePercent } from "../../presentation/words.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import { DAY, plus, SECOND } from "../../runtime/time.ts";
import { SURE_SHARE_OF_TTL, servesUntil } from "../forecast/history.ts";
import { KIND } from "../ingest/demand.ts";
import type { Logged, SentWarm } from "./hits.ts";
import { changeAfter } from "./hits.ts";

/** With fewer expected reads than this, the share is mostly noise. */
const LEAST_READS = 30;
/** A fleet that expects fewer reads than this in a day is judged on more days. With 4 tenants, a day has about 30 to 100. */
const ENOUGH_READS = 300;
const LONGEST_LOOK_BACK = 7 * DAY;
/**
 * Forced refreshes of 9% give a share of about 0.1 with a one-hour TTL, and 0.25 with 6 hours. A cache that warming
 * cannot use gives 0.5 to 1. The benchmark `missed` measures how well these two constants tell them apart.
 */
const ALARMING_SHARE = 0.4;
/** One forced refresh misses all the warms of a dashboard, so this many standard errors are taken off the share first. */
const STANDARD_ERRORS = 1.5;

export const USUAL_CAUSES =
  "The usual causes are no cache, a cache for each server or each user, a shorter TTL, a cache that is emptied on the clock, one that is too small, or many forced refreshes.";

/** Our clock and the log's may disagree by this many seconds, so a warm that is logged this soon after ours is ours. */
const CLOCK_SLACK = 300;

/** `ms` is how long the application took to answer it. */
export function wasMissed(warm: SentWarm & { ms: number }, logged: Logged): boolean {
  const { rows, moves } = logged;
  const { planned, sent, ms, cost_ms, ttl, clock } = warm;
  const answered = sent + ms / SECOND;
  // The log has the time at which a computation ended. One that began before the warm was answered could not have hit.
  const from = answered + cost_ms / SECOND;
  const [replaced = Infinity] = rows.find(([time, kind]) => kind === KIND.warm && time > from + CLOCK_SLACK) ?? [];
  const expires = servesUntil(answered, SURE_SHARE_OF_TTL * ttl, { moves, clock }, planned);
  const until = Math.min(expires, replaced, changeAfter(warm, logged));
  return rows.some(([time, kind]) => kind === KIND.computed && time > from && time < until);
}

/** What a settled pass keeps of its missed warms. */
export const passMisses = z.object({
  ms: z.number(),
  /** For the standard error: the sum of the squares of each project's part of `ms`, since a project's warms are missed together. */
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
interface JudgedMisses {
  missed: Missed;
  isAlarming: boolean;
}

const settledPass = z.object({
  settled_at: z.date(),
  payoff: z.object({ forecast_read: z.number(), forecast_saved_ms: z.number(), missed: passMisses }),
});
/** A settled pass whose warms were chosen by the forecast. */
export type SettledPass = z.infer<typeof settledPass>;

/** Undefined if too few reads were expected of these passes. */
function judgeMisses(passes: SettledPass[]): JudgedMisses | undefined {
  const sum = (amount: (payoff: SettledPass["payoff"]) => number): number =>
    passes.reduce((total, { payoff }) => total + amount(payoff), 0);
  if (sum(({ forecast_read }) => forecast_read) < LEAST_READS) return undefined;
  const ms = sum(({ missed }) => missed.ms);
  const forecastMs = sum(({ forecast_saved_ms }) => forecast_saved_ms);
  const standardError = Math.sqrt(sum(({ missed }) => missed.squares));
  return {
    missed: { seconds: ms / SECOND, forecast_seconds: forecastMs / SECOND, share: Math.min(ms / forecastMs, 1) },
    isAlarming: ms - STANDARD_ERRORS * standardError >= ALARMING_SHARE * forecastMs,
  };
}

/**
 * What the alarm goes by: the passes that were settled in the last day, and as many before them as it takes to have
 * enough reads. With none in the last day there is no verdict, so the alarm ends once warming is switched off.
 */
export function judgeLatest(latestFirst: SettledPass[], now: Date): JudgedMisses | undefined {
  const latest: SettledPass[] = [];
  let reads = 0;
  for (const pass of latestFirst) {
    const needsMore = reads > 0 && reads < ENOUGH_READS;
    if (pass.settled_at <= plus(now, needsMore ? -LONGEST_LOOK_BACK : -DAY)) break;
    latest.push(pass);
    reads += pass.payoff.forecast_read;
  }
  return judgeMisses(latest);
}

function readSettled(db: Postgres, condition: Sql): Promise<SettledPass[]> {
  return db.rows(
    settledPass,
    sql`
      select settled_at, payoff from warm_passes
      where payoff ->> 'missed' is not null and ${condition} order by settled_at desc, started_at desc`,
  );
}

/** Of the settled passes that began at `since` or later. */
export async function readMissed(db: Postgres, since: Date): Promise<JudgedMisses | undefined> {
  return judgeMisses(await readSettled(db, sql`started_at >= ${since}`));
}

export async function readLatelyMissed(db: Postgres, now: Date): Promise<JudgedMisses | undefined> {
  return judgeLatest(await readSettled(db, sql`settled_at > ${plus(now, -LONGEST_LOOK_BACK)}`), now);
}

export function describeMissed({ seconds, forecast_seconds, share }: Missed): string {
  const [missed, forecast] = [seconds, forecast_seconds].map((value) => duration(value * SECOND));
  return `users waited ${missed} for results that a warm should have had ready, which is ${wholePercent(share)} of the ${forecast} that the warms were expected to save`;
}
