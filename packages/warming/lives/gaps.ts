// The gaps between a variant's computations. A cache keeps a result from being computed again, so they show its life.

import { SECOND } from "../../runtime/time.ts";
import { dayOf } from "../forecast/history.ts";
import { pageLoadsOf } from "./page-loads.ts";

/** One computation, or from the rollup the first and last of a quarter of an hour. `ms` is the slowest. */
export type Computed = [isOurs: boolean, first: number, last: number, ms: number];

export interface Gap {
  /** When the second computation started, in epoch seconds. */
  start: number;
  seconds: number;
}

export interface WeighedGap {
  seconds: number;
  weight: number;
}

/**
 * A computation that starts this soon after the one before it says nothing of the cache. It may be the same request's
 * second query, also in a log whose times are to the minute, or a retry.
 */
const LEAST_PAUSE = 60;
/** Gaps within this share of each other are taken to be alike. */
const ALIKE = 0.02;
const LEAST_REPEATS = 3;

/**
 * `computations` are in order of time. A gap may start at one of our warms, but never ends at one: a warm can be forced,
 * and comes when our schedule says.
 */
export function gapsOf(computations: Computed[], moves = false): Gap[] {
  const gaps: Gap[] = [];
  let previous: number | undefined;
  for (const [isOurs, first, last, ms] of computations) {
    for (const end of [first, last]) {
      const seconds = end - (previous ?? end);
      if (!isOurs && seconds - ms / SECOND > LEAST_PAUSE) gaps.push({ start: end - ms / SECOND, seconds });
      previous = Math.max(previous ?? end, end);
    }
  }
  if (isScheduled(gaps)) return [];
  // If its dates move, another day's computation was of another text. Such a gap counts only among all gaps.
  const spansTexts = ({ start, seconds }: Gap): boolean => moves && dayOf(start) !== dayOf(start - seconds);
  return gaps.map((gap) => (spansTexts(gap) ? { ...gap, seconds: Number.MAX_SAFE_INTEGER } : gap));
}

/** A job or a poller has gaps that are mostly alike. They may be its own period, which would pass for a cache's life. */
function isScheduled(gaps: Gap[]): boolean {
  const lengths = gaps.map(({ seconds }) => seconds).sort((a, b) => a - b);
  const median = lengths[Math.floor(lengths.length / 2)] ?? 0;
  const alike = lengths.filter((seconds) => Math.abs(seconds - median) <= ALIKE * median).length;
  return alike >= LEAST_REPEATS && alike > lengths.length / 2;
}

/**
 * A dashboard's tiles are computed together, and tell no more than one of them would. So a project's gaps weigh as much
 * in all as there are page loads in which they end.
 */
export function weighGaps(ofProject: Gap[]): WeighedGap[] {
  const loads = pageLoadsOf(ofProject).length;
  return ofProject.map(({ seconds }) => ({ seconds, weight: loads / ofProject.length }));
}
