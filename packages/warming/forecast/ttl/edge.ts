// Infers the cache's TTL from the gaps between computations of the same query. The TTL shows as an edge in their
// histogram: many gaps are just longer than it, and few are shorter.
// A false TTL would hold good warms back, so every doubt ends in "cannot tell".

import { DAY_SECONDS, HOUR_SECONDS, MINUTE_SECONDS } from "../../../runtime/time.ts";
import type { Gap, WeighedGap } from "./gaps.ts";
import { afterSlowQueries, weighGaps } from "./gaps.ts";

/** People seldom reload within a minute or two, so a cache of under 5 minutes looks like none. No warm could use it. */
export const SHORTEST_SHOWN_TTL = 5 * MINUTE_SECONDS;
const LONGEST_SHOWN_TTL = 7 * DAY_SECONDS;
/** People do not ask at night, which makes false edges. So a TTL is looked for only up to this long after a whole number of days. */
export const WORKING_DAY = 8 * HOUR_SECONDS;
/** A TTL is given as a multiple of the first of these that is close enough, since people choose round numbers. */
const ROUND_STEPS = [DAY_SECONDS, HOUR_SECONDS, 15 * MINUTE_SECONDS, 5 * MINUTE_SECONDS, MINUTE_SECONDS];

/** Forced refreshes make some gaps that are shorter than the TTL, but not more than this share. */
const MOST_FORCED = 0.25;
/** An edge must also show without the projects that give it the most gaps, so that no one tenant's habit is taken for a TTL. */
const PROJECTS_LEFT_OUT = 2;
const FEW_GAPS = 100;
/** If a smaller share of the gaps is under a working day, people do not come back soon enough for a cache to show. */
const FEW_RELOADS = 0.05;

/** Why the log cannot tell. */
export const DOUBTS = ["few_requests", "no_reloads", "no_clear_edge"] as const;
export type Doubt = (typeof DOUBTS)[number];

/** `shows` is a TTL in seconds. */
type Sighting = { shows: number; doubt: null } | { shows: null; doubt: Doubt };

/** Gives the weight of the gaps that are shorter than so many seconds. */
type Under = (seconds: number) => number;

function counterOf(gaps: WeighedGap[]): Under {
  const sorted = gaps.toSorted((a, b) => a.seconds - b.seconds);
  const totals = [0];
  for (const { weight } of sorted) totals.push((totals.at(-1) as number) + weight);
  return (seconds) => {
    let [low, high] = [0, sorted.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if ((sorted[middle] as WeighedGap).seconds < seconds) low = middle + 1;
      else high = middle;
    }
    return totals[low] as number;
  };
}

/** The windows around a candidate TTL are shares of this. It stops at a day, since wider ones would take in daily habits. */
function scaleOf(ttl: number): number {
  return Math.min(ttl, DAY_SECONDS);
}

function countAround(under: Under, ttl: number, from: number, to: number): number {
  return under(ttl + to * scaleOf(ttl)) - under(ttl + from * scaleOf(ttl));
}

/** A gap within 1% of the TTL counts on neither side: it is probably the period of a job. */
function sharpnessAt(under: Under, ttl: number): number {
  return countAround(under, ttl, 0.01, 0.125) - 3 * countAround(under, ttl, -0.125, -0.01);
}

function hasEdgeAt(under: Under, ttl: number): boolean {
  const [shorter, longer] = [countAround(under, ttl, -0.5, -0.01), countAround(under, ttl, 0.01, 0.25)];
  const isLarge = longer >= 2 * shorter + 8;
  // People who come in the morning and the afternoon make a slope, which starts gently and goes on rising. An edge does neither.
  const isSharp = sharpnessAt(under, ttl) >= 3;
  const levelsOff = longer >= 0.6 * countAround(under, ttl, 0.25, 0.5);
  return isLarge && isSharp && levelsOff;
}

function ttlsToTry(): number[] {
  const ttls: number[] = [];
  for (let ttl = SHORTEST_SHOWN_TTL; ttl < WORKING_DAY; ttl *= 1.02) ttls.push(ttl);
  for (let ttl = WORKING_DAY; ttl <= LONGEST_SHOWN_TTL; ttl += HOUR_SECONDS)
    if (ttl % DAY_SECONDS <= WORKING_DAY) ttls.push(ttl);
  return ttls;
}

/** The TTL that these gaps show, if any. */
function edgeOf(byProject: Gap[][]): number | undefined {
  const weighed = byProject.map(weighGaps);
  const [under, ofProjects] = [counterOf(weighed.flat()), weighed.map(counterOf)];
  function isEdgeOfSeveral(ttl: number): boolean {
    if (!hasEdgeAt(under, ttl)) return false;
    const support = (own: Under): number => countAround(own, ttl, 0.01, 0.25);
    const leftOut = ofProjects.toSorted((a, b) => support(b) - support(a)).slice(0, PROJECTS_LEFT_OUT);
    return hasEdgeAt((seconds) => leftOut.reduce((rest, own) => rest - own(seconds), under(seconds)), ttl);
  }

  const edges = ttlsToTry().filter(isEdgeOfSeveral);
  const [sharpest] = edges
    .filter((ttl) => under(ttl - 0.01 * scaleOf(ttl)) <= MOST_FORCED * under(Infinity))
    .sort((a, b) => sharpnessAt(under, b) - sharpnessAt(under, a));
  if (sharpest === undefined) return undefined;
  // Another edge well above it means that some results last longer than the rest, so no one TTL holds. An edge past a day
  // is not counted, since people who come back on a later morning make one behind any cache.
  if (edges.some((ttl) => ttl > 2 * sharpest && ttl <= DAY_SECONDS)) return undefined;
  const rounded = ROUND_STEPS.map((step) => step * Math.round(sharpest / step));
  const isClose = (ttl: number): boolean => Math.abs(ttl - sharpest) <= 0.06 * scaleOf(sharpest);
  return rounded.find((ttl) => isClose(ttl) && hasEdgeAt(under, ttl)) ?? rounded.at(-1);
}

/** Takes each project's gaps. */
export function ttlShownBy(byProject: Gap[][]): Sighting {
  // A cache may keep only the results of slow queries.
  const edge = edgeOf(byProject) ?? edgeOf(afterSlowQueries(byProject));
  if (edge !== undefined) return { shows: edge, doubt: null };

  const under = counterOf(byProject.flatMap(weighGaps));
  const all = under(Infinity);
  if (all < FEW_GAPS) return { shows: null, doubt: "few_requests" };
  return { shows: null, doubt: under(0.99 * WORKING_DAY) < FEW_RELOADS * all ? "no_reloads" : "no_clear_edge" };
}
