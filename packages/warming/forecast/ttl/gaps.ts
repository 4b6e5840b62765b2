// The gaps between a variant's computations. A cache keeps a result from being computed again, so they show its TTL.

import { SECOND } from "../../../runtime/time.ts";
import { dayOf } from "../history.ts";
import { areRegular, LEAST_PAUSE } from "./machines.ts";
import { pageLoadsOf } from "./page-loads.ts";

/** One computation, or from the store the first and last of a quarter of an hour. `ms` is the slowest. */
export type Computed = [isOurs: boolean, first: number, last: number, ms: number];

export interface Gap {
  /** When the second computation started, in epoch seconds. */
  start: number;
  seconds: number;
  /** How long the first computation took. */
  afterMs: number;
}

export interface WeighedGap {
  seconds: number;
  weight: number;
}

/**
 * `computations` are in order of time. A gap may start at one of our warms, but never ends at one: a warm can be forced,
 * and comes when our schedule says, so its time tells nothing of the cache.
 */
export function gapsOf(computations: Computed[], moves = false, changes: number[] = []): Gap[] {
  const gaps: Gap[] = [];
  let previous: number | undefined;
  let afterMs = 0;
  for (const [isOurs, first, last, ms] of computations) {
    for (const end of [first, last]) {
      const seconds = end - (previous ?? end);
      if (!isOurs && seconds - ms / SECOND > LEAST_PAUSE) gaps.push({ start: end - ms / SECOND, seconds, afterMs });
      previous = Math.max(previous ?? end, end);
      afterMs = ms;
    }
  }
  if (areRegular(gaps.map(({ seconds }) => seconds))) return [];
  // If its dates move, another day's computation was of another text. If its data changed, the application dropped the
  // result early. Such a gap shows no TTL. It is made endless, so that it still counts in the total.
  function wasCutShort({ start, seconds }: Gap): boolean {
    if (moves && dayOf(start) !== dayOf(start - seconds)) return true;
    return changes.some((time) => time > start - seconds && time <= start + LEAST_PAUSE);
  }
  return gaps.map((gap) => (wasCutShort(gap) ? { ...gap, seconds: Number.MAX_SAFE_INTEGER } : gap));
}

/**
 * A dashboard's tiles are computed together, and tell no more than one of them would. So a project's gaps weigh as much
 * in all as there are page loads in which they end.
 */
export function weighGaps(ofProject: Gap[]): WeighedGap[] {
  const loads = pageLoadsOf(ofProject).length;
  return ofProject.map(({ seconds }) => ({ seconds, weight: loads / ofProject.length }));
}

/** Of each project's gaps, those that follow the slowest queries, which between them take half of the query time. */
export function afterSlowQueries(byProject: Gap[][]): Gap[][] {
  const durations = Float64Array.from(byProject.flat(), ({ afterMs }) => afterMs).sort();
  let left = durations.reduce((sum, ms) => sum + ms, 0) / 2;
  let least = 0;
  for (const ms of durations) {
    if (left <= 0) break;
    left -= ms;
    least = ms;
  }
  return byProject.map((gaps) => gaps.filter(({ afterMs }) => afterMs >= least));
}
