// What a list of gaps shows of the cache. Its life is an edge among them: many are just longer, and few are shorter.
// A false life would stop good warming, so every doubt ends in "cannot tell".

import type { WeighedGap } from "./gaps.ts";

/** People seldom reload within a minute or two, so a cache of under 5 minutes looks like none. No warm could use it. */
export const SHORTEST_SHOWN_LIFE = 300;
/** Nights make an edge of their own, so no life between these two is looked for. */
const [WORKING_DAY, WHOLE_DAY] = [8 * 3600, 24 * 3600];

/** The lives that people give a cache, longest first. */
const USUAL_LIVES = [
  WHOLE_DAY,
  WORKING_DAY,
  ...[360, 300, 240, 180, 120, 90, 60, 45, 30, 20, 15, 10].map((minutes) => minutes * 60),
  SHORTEST_SHOWN_LIFE,
];

/** Forced refreshes make some gaps that are shorter than the life, but not more than this share. */
const MOST_FORCED = 0.25;
/** An edge must also show without the projects that give it the most gaps, so that no one tenant's habit is a life. */
const PROJECTS_LEFT_OUT = 2;
const FEW_GAPS = 100;
/** Where a smaller share of the gaps is within a working day, people do not come back soon enough to meet the cache. */
const FEW_RELOADS = 0.05;

/** Why the log cannot tell. */
export const DOUBTS = ["few_requests", "no_reloads", "no_clear_edge"] as const;
export type Doubt = (typeof DOUBTS)[number];

/** `shows` is a life in seconds. */
export type Sighting = { shows: number; doubt: null } | { shows: null; doubt: Doubt };

function countBetween(gaps: WeighedGap[], least: number, below: number): number {
  return gaps.reduce((sum, { seconds, weight }) => (seconds >= least && seconds < below ? sum + weight : sum), 0);
}

function hasEdgeAt(gaps: WeighedGap[], life: number): boolean {
  const between = (least: number, below: number): number => countBetween(gaps, least * life, below * life);
  // A gap within 1% of the life counts on neither side: it is probably the period of a job.
  const [shorter, longer] = [between(0.5, 0.99), between(1.01, 1.25)];
  const [justShorter, justLonger] = [between(0.875, 0.99), between(1.01, 1.125)];
  const isLarge = longer >= 2 * shorter + 8;
  // People who come in the morning and the afternoon make a slope, which starts gently and goes on rising. An edge does neither.
  const isSharp = justLonger >= 3 * justShorter + 3;
  const levelsOff = longer >= 0.6 * between(1.25, 1.5);
  return isLarge && isSharp && levelsOff;
}

function isEdgeOfSeveral(byProject: WeighedGap[][], life: number): boolean {
  const support = (gaps: WeighedGap[]): number => countBetween(gaps, 1.01 * life, 1.25 * life);
  const others = byProject.toSorted((a, b) => support(b) - support(a)).slice(PROJECTS_LEFT_OUT);
  return hasEdgeAt(others.flat(), life);
}

/** Takes each project's gaps. */
export function lifeShownBy(byProject: WeighedGap[][]): Sighting {
  const gaps = byProject.flat();
  const under = (seconds: number): number => countBetween(gaps, 0, 0.99 * seconds);
  const all = under(Infinity);
  // Only the longest edge can be the life. Another below it means that some results last less long than the rest.
  const edge = USUAL_LIVES.find((life) => hasEdgeAt(gaps, life) && isEdgeOfSeveral(byProject, life));
  if (edge && under(edge) <= MOST_FORCED * all) return { shows: edge, doubt: null };

  if (all < FEW_GAPS) return { shows: null, doubt: "few_requests" };
  return { shows: null, doubt: under(WORKING_DAY) < FEW_RELOADS * all ? "no_reloads" : "no_clear_edge" };
}

/** It takes this many gaps under the shortest life, and this share of all, to look as if there were no cache. */
const NO_CACHE = { gaps: 20, share: 0.07 };

/** Forced refreshes look the same, so this may be said in advice, but no pass acts on it. */
export function looksUncached(gaps: WeighedGap[]): boolean {
  const [short, all] = [0.99 * SHORTEST_SHOWN_LIFE, Infinity].map((seconds) => countBetween(gaps, 0, seconds));
  const hasEdge = USUAL_LIVES.some((life) => hasEdgeAt(gaps, life));
  return !hasEdge && Number(short) >= Math.max(NO_CACHE.gaps, NO_CACHE.share * Number(all));
}
