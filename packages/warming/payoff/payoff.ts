// What the passes earned, beside what was forecast.

import sql from "sql-template-tag";
import * as z from "zod";
import { counted, duration, percent } from "../../presentation/words.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import { DAY, floorTo, HOUR_SECONDS, plus, SECOND } from "../../runtime/time.ts";
import { LEAST_WITHHELD, LONGEST_WITHHELD_LIFE, leastProjects } from "../forecast/holdout.ts";
import type { WarmingSettings } from "../settings.ts";
import type { Comparison } from "./comparison.ts";
import { estimateSpared } from "./comparison.ts";
import { readHoldoutDays } from "./holdout-days.ts";
import type { Missed } from "./missed.ts";
import { describeMissed, readLatelyMissed, readMissed, USUAL_CAUSES } from "./missed.ts";
import { passPayoff } from "./settle.ts";

/** `waiting_saved_seconds` is the query time that users were spared: the durations of the misses that were prevented. */
export type Measured =
  | { by: "hits"; read: number; waiting_saved_seconds: number; waiting_saved_interval: null }
  | { by: "holdout"; read: null; waiting_saved_seconds: number; waiting_saved_interval: [number, number] };

export interface Payoff {
  warms: number;
  query_seconds: number;
  forecast: { read: number; waiting_saved_seconds: number };
  /** Null when hits are not logged and too little was withheld to tell. */
  measured: Measured | null;
  /** Warms that were withheld. */
  withheld: number;
  /** The whole days that had a holdout, and the projects that were withheld on them, added up. */
  holdout: { days: number; project_days: number };
}

const settledPass = z.object({ started_at: z.date(), withheld: z.number(), payoff: passPayoff });
type SettledPass = z.infer<typeof settledPass>;

function sumPayoff(passes: SettledPass[], comparisons: Comparison[]): Payoff {
  const sum = (amount: (pass: SettledPass) => number | undefined): number =>
    passes.reduce((total, pass) => total + (amount(pass) ?? 0), 0);
  const warms = sum(({ payoff }) => payoff.warms);
  const spared = estimateSpared(comparisons);

  let measured: Measured | null = null;
  if (passes.every(({ payoff }) => payoff.counted)) {
    measured = {
      by: "hits",
      read: sum(({ payoff }) => payoff.counted?.read) / (warms || 1),
      waiting_saved_seconds: sum(({ payoff }) => payoff.counted?.saved_ms) / SECOND,
      waiting_saved_interval: null,
    };
  } else if (spared) {
    const { seconds, interval } = spared;
    measured = { by: "holdout", read: null, waiting_saved_seconds: seconds, waiting_saved_interval: interval };
  }
  return {
    warms,
    query_seconds: sum(({ payoff }) => payoff.spent_ms) / SECOND,
    forecast: {
      read: sum(({ payoff }) => payoff.forecast_read) / (warms || 1),
      waiting_saved_seconds: sum(({ payoff }) => payoff.forecast_saved_ms) / SECOND,
    },
    measured,
    withheld: sum(({ withheld }) => withheld),
    holdout: {
      days: comparisons.length,
      project_days: comparisons.reduce((total, { withheld }) => total + withheld.count, 0),
    },
  };
}

export interface DailyPayoff {
  days: ({ day: string } & Payoff)[];
  /** Null until a pass has been settled. */
  total: Payoff | null;
}

function dateOf(time: Date): string {
  return time.toISOString().slice(0, 10);
}

/** The start of the last `days` whole UTC days before today. */
function startOfDays(days: number, now: Date): Date {
  return plus(floorTo(now, DAY), -days * DAY);
}

/** For the last `days` whole UTC days, and today. */
export async function readPayoff(db: Postgres, days: number, now: Date): Promise<DailyPayoff> {
  const since = startOfDays(days, now);
  const passes = await db.rows(
    settledPass,
    sql`select started_at, withheld, payoff from warm_passes where payoff is not null and started_at >= ${since} order by 1`,
  );
  const compared = await readHoldoutDays(db, since);
  const comparisons = (date?: string): Comparison[] =>
    compared.filter(({ day }) => !date || dateOf(day) === date).map(({ comparison }) => comparison);
  return {
    days: [...Map.groupBy(passes, ({ started_at }) => dateOf(started_at))].map(([day, some]) => ({
      day,
      ...sumPayoff(some, comparisons(day)),
    })),
    total: passes.length ? sumPayoff(passes, comparisons()) : null,
  };
}

/** How the figure was measured. */
export function describeMethod({ measured, holdout }: Payoff): string {
  if (!measured?.waiting_saved_interval) return "counted from the cache hits in the log";
  const [low, high] = measured.waiting_saved_interval.map((seconds) => duration(seconds * SECOND));
  return `estimated from the projects that went without warming on ${counted(holdout.days, "whole day")} (95% interval: ${low} to ${high})`;
}

/** Undefined if nothing has been measured. */
function describeMeasured({ days, total }: DailyPayoff): string | undefined {
  if (!total?.measured) return undefined;
  const [spared, spent] = [total.measured.waiting_saved_seconds, total.query_seconds].map((s) => duration(s * SECOND));
  return `Warming has spared users ${spared} of query time, ${describeMethod(total)}. Its warms took ${spent} on ${counted(days.length, "day")}.`;
}

/** Why there is no measured figure, and what it would take. */
function describeUnmeasured({ total }: DailyPayoff, settings: WarmingSettings): string {
  if (!total) return "No pass has a payoff yet. It is known once the pass's results have expired.";
  const share = settings.HOLDOUT_SHARE;
  if (!share)
    return "The payoff is not measured, since hits are not logged and there is no holdout. Log hits, or set WEB_ANALYTICS_WARMING_HOLDOUT_SHARE.";
  return (
    `The payoff is not measured. Hits are not logged, so it takes ${LEAST_WITHHELD} cases of a project going without warming for a day, and there have been ${total.holdout.project_days}. ` +
    `A share of ${percent(share)} is withheld only in a fleet of ${counted(leastProjects(share), "project")} or more with selected queries, whose results last ${LONGEST_WITHHELD_LIFE / HOUR_SECONDS} hours at most. ` +
    "Log hits, or raise WEB_ANALYTICS_WARMING_HOLDOUT_SHARE."
  );
}

export function payoffNote(payoff: DailyPayoff, settings: WarmingSettings): string {
  return describeMeasured(payoff) ?? describeUnmeasured(payoff, settings);
}

export interface Misses {
  /** On the days of the payoff. */
  missed: Missed | null;
  /** `missed` in words, or the last day's share with its usual causes if it is alarming. */
  note: string | undefined;
  isAlarming: boolean;
}

export async function readMisses(db: Postgres, days: number, now: Date): Promise<Misses> {
  const [shown, lately] = [await readMissed(db, startOfDays(days, now)), await readLatelyMissed(db, now)];
  const missed = shown?.missed ?? null;
  if (lately?.isAlarming) {
    const note = `Warms are being missed: in the last day, ${describeMissed(lately.missed)}. ${USUAL_CAUSES}`;
    return { missed, note, isAlarming: true };
  }
  const note = shown && `On these days, ${describeMissed(shown.missed)}.${shown.isAlarming ? ` ${USUAL_CAUSES}` : ""}`;
  return { missed, note, isAlarming: false };
}
