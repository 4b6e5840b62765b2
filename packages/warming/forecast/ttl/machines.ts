// Which variants are asked for by machines. No person waits for those, and their period could be mistaken for a TTL.

import { DAY_SECONDS } from "../../../runtime/time.ts";
import { dayOf } from "../history.ts";
import { PAGE_LOAD_SECONDS } from "./page-loads.ts";

/**
 * A computation that starts this soon after the one before it says nothing of the cache or of a schedule. It may be the
 * same request's second query, also in a log whose times are to the minute, or a retry.
 */
export const LEAST_PAUSE = 60;

/** A job may start this many seconds early or late, but not by more than this share of its period. */
const PUNCTUAL = { seconds: 180, share: 0.1 };
const LEAST_REPEATS = 3;

/** People sleep for longer than this. A poller that a six-hour cache hides still shows in the log more often. */
const LONGEST_MACHINE_PAUSE = 7.25 * 3600;
/** A machine goes without such a pause for this much of the days on which it is at work. */
const AROUND_THE_CLOCK = 0.8;

function areMostlyAlike(lengths: number[]): boolean {
  const median = lengths.toSorted((a, b) => a - b)[Math.floor(lengths.length / 2)] ?? 0;
  const slack = Math.min(PUNCTUAL.seconds, PUNCTUAL.share * median);
  const alike = lengths.filter((seconds) => Math.abs(seconds - median) <= slack).length;
  return alike >= LEAST_REPEATS && alike > lengths.length / 2;
}

/** Takes a variant's gaps in seconds, in order of time. Those of a job that runs twice a day are alike only in pairs. */
export function areRegular(gaps: number[]): boolean {
  const pairs = gaps.slice(1).map((seconds, index) => seconds + (gaps[index] as number));
  return areMostlyAlike(gaps) || areMostlyAlike(pairs);
}

/** A poller or someone else's warmer is at work `around_the_clock`. A daily report or an office's screen comes `by_the_clock`. */
type Machine = "around_the_clock" | "by_the_clock";

/** Takes the times of a variant's requests, in order. Undefined for one that people ask for. */
export function machineOf(times: number[]): Machine | undefined {
  const pauses = times.slice(1).map((time, index) => time - (times[index] as number));
  const busySeconds = pauses.reduce((sum, pause) => (pause <= LONGEST_MACHINE_PAUSE ? sum + pause : sum), 0);
  const days = new Set(times.map(dayOf)).size;
  // It starts and ends in mid-day, so one of its days is not counted. Under two days are too few to tell.
  if (busySeconds >= AROUND_THE_CLOCK * Math.max(days - 1, 2) * DAY_SECONDS) return "around_the_clock";
  // A screen may poll more often than once a minute, and a job may ask several times within one.
  const isRegular = [PAGE_LOAD_SECONDS, LEAST_PAUSE].some((least) =>
    areRegular(pauses.filter((pause) => pause > least)),
  );
  return isRegular ? "by_the_clock" : undefined;
}
