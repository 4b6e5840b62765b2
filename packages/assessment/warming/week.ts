// When in the week users come, and when we warm.

import { DAY, epochSeconds, plus } from "../../runtime/time.ts";
import type { Pass } from "../../warming/payoff/totals.ts";

export const WEEK_HOURS = 168;

/** The lists have a count for each hour of the week, from Monday 00:00 UTC. */
export interface Week {
  requests: number[];
  warms: number[];
  /** The warms are a replay's, and not those of real passes. */
  isSimulated: boolean;
}

export function emptyWeek(): Week {
  return { requests: Array(WEEK_HOURS).fill(0), warms: Array(WEEK_HOURS).fill(0), isSimulated: true };
}

/** `time` is in epoch seconds. */
export function countIn(hours: number[], time: number, amount = 1): void {
  // The epoch began on a Thursday, 72 hours into its week.
  const hour = (Math.floor(time / 3600) + 72) % WEEK_HOURS;
  hours[hour] = (hours[hour] ?? 0) + amount;
}

/** Once passes have run for a week, their warms replace the replay's. */
export function withRealWarms(week: Week, passes: Pass[], now: Date): Week {
  if (!passes.some(({ warmed, started_at }) => warmed && started_at <= plus(now, -7 * DAY))) return week;
  const { warms } = emptyWeek();
  // Whole weeks only, or some days of the week would count once more than others.
  for (const { started_at, warmed } of passes)
    if (started_at > plus(now, -28 * DAY)) countIn(warms, epochSeconds(started_at), warmed);
  return { ...week, warms, isSimulated: false };
}
