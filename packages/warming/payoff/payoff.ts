// What the passes spared, beside what was forecast.

import sql from "sql-template-tag";
import * as z from "zod";
import { counted, duration } from "../../presentation/words.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import { DAY, floorTo, plus, SECOND } from "../../runtime/time.ts";
import { passPayoff } from "./settle.ts";

/** `status` looks back this far. */
export const PAYOFF_DAYS = 7;

/**
 * `waiting_saved_seconds` is the query time that users were spared: the durations of the misses that were prevented.
 * Only days from before release 0.9 have a figure by `holdout`.
 */
export type Measured =
  | { by: "hits"; read: number; waiting_saved_seconds: number; waiting_saved_interval: null; is_approximate: boolean }
  | { by: "holdout"; read: null; waiting_saved_seconds: number; waiting_saved_interval: [number, number] };

interface Payoff {
  warms: number;
  query_seconds: number;
  forecast: { read: number; waiting_saved_seconds: number };
  /** Null when hits are not logged. */
  measured: Measured | null;
  /** The part that the application asked for. The rest was scheduled or manual. */
  requested: { warms: number; query_seconds: number; waiting_saved_seconds: number | null };
  /** These two are of the days with a holdout: the warms that it withheld, and the projects, added up over those days. */
  withheld: number;
  holdout: { days: number; project_days: number };
}

const settledPass = z.object({
  started_at: z.date(),
  requested: z.boolean(),
  withheld: z.number(),
  payoff: passPayoff,
});
type SettledPass = z.infer<typeof settledPass>;

function sumPayoff(passes: SettledPass[]): Payoff {
  const sum = (amount: (pass: SettledPass) => number | undefined, some = passes): number =>
    some.reduce((total, pass) => total + (amount(pass) ?? 0), 0);
  const warms = sum(({ payoff }) => payoff.warms);
  const requested = passes.filter((pass) => pass.requested);
  const holdoutDays = passes.filter(({ payoff }) => payoff.holdout).length;

  let measured: Measured | null = null;
  if (passes.every(({ payoff }) => payoff.counted)) {
    measured = {
      by: "hits",
      read: sum(({ payoff }) => payoff.counted?.read) / (warms || 1),
      waiting_saved_seconds: sum(({ payoff }) => payoff.counted?.saved_ms) / SECOND,
      waiting_saved_interval: null,
      is_approximate: passes.some(({ payoff }) => payoff.counted?.is_approximate),
    };
  } else if (holdoutDays) {
    measured = {
      by: "holdout",
      read: null,
      waiting_saved_seconds: sum(({ payoff }) => payoff.holdout?.spared_seconds),
      waiting_saved_interval: [
        sum(({ payoff }) => payoff.holdout?.low_seconds),
        sum(({ payoff }) => payoff.holdout?.high_seconds),
      ],
    };
  }
  return {
    warms,
    query_seconds: sum(({ payoff }) => payoff.spent_ms) / SECOND,
    forecast: {
      read: sum(({ payoff }) => payoff.forecast_read) / (warms || 1),
      waiting_saved_seconds: sum(({ payoff }) => payoff.forecast_saved_ms) / SECOND,
    },
    measured,
    requested: {
      warms: sum(({ payoff }) => payoff.warms, requested),
      query_seconds: sum(({ payoff }) => payoff.spent_ms, requested) / SECOND,
      waiting_saved_seconds:
        measured?.by === "hits" ? sum(({ payoff }) => payoff.counted?.saved_ms, requested) / SECOND : null,
    },
    withheld: sum(({ withheld }) => withheld),
    holdout: { days: holdoutDays, project_days: sum(({ payoff }) => payoff.holdout?.project_days) },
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
export function startOfDays(days: number, now: Date): Date {
  return plus(floorTo(now, DAY), -days * DAY);
}

/** For the last `days` whole UTC days, and today. */
export async function readPayoff(db: Postgres, days: number, now: Date): Promise<DailyPayoff> {
  const since = startOfDays(days, now);
  const passes = await db.rows(
    settledPass,
    sql`select started_at, requested, withheld, payoff from warm_passes where payoff is not null and started_at >= ${since} order by 1`,
  );
  return {
    days: [...Map.groupBy(passes, ({ started_at }) => dateOf(started_at))].map(([day, some]) => ({
      day,
      ...sumPayoff(some),
    })),
    total: passes.length ? sumPayoff(passes) : null,
  };
}

/** How the figure was measured. */
export function describeMethod({ measured, holdout }: Payoff): string {
  if (measured?.by !== "holdout") {
    const caveat = ", and only approximately, since some results last under 15 minutes";
    return `counted from the cache hits in the log${measured?.is_approximate ? caveat : ""}`;
  }
  const [low, high] = measured.waiting_saved_interval.map((seconds) => duration(seconds * SECOND));
  return `estimated from the projects that went without warming on ${counted(holdout.days, "whole day")} (95% interval: ${low} to ${high})`;
}

function describeRequested({ warms, query_seconds, waiting_saved_seconds: saved }: Payoff["requested"]): string {
  const spared = saved === null ? "" : ` and saved ${duration(saved * SECOND)}`;
  return ` Of those, the application asked for ${counted(warms, "warm")}, which took ${duration(query_seconds * SECOND)}${spared}.`;
}

/** Every estimate for warming rests on this, and says so in the same sentence, since the log cannot prove it. */
export const IF_SHARED = "if all users and servers share one cache";
export const NO_HITS = "What they really saved is not measured, since the application was not logging its cache hits.";
export const UNSETTLED =
  "What the warms saved is not counted yet. Warming's hourly run counts a pass once its results have expired, so nothing is counted while warming is off, or under --no-schedule.";

export function payoffNote({ days, total }: DailyPayoff): string {
  if (!total) return UNSETTLED;
  const { measured, forecast, query_seconds, requested } = total;
  const spared = duration((measured ?? forecast).waiting_saved_seconds * SECOND);
  const spent = `Its warms took ${duration(query_seconds * SECOND)} on ${counted(days.length, "day")}.${requested.warms ? describeRequested(requested) : ""}`;
  return measured
    ? `Warming has saved users ${spared} of query time, ${describeMethod(total)}. ${spent}`
    : `Warming was forecast to save users ${spared} of query time, ${IF_SHARED}. ${spent} ${NO_HITS}`;
}
