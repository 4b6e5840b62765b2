// Where hits are not logged, a few projects go without warming each day, and their misses show what warming spares the
// others. Whole projects and whole days are withheld, so that no dashboard is left half warm.

import { stableFraction } from "../../runtime/hash.ts";
import type { WarmingSettings } from "../settings.ts";
import { dayOf } from "./history.ts";
import { PASS_PERIOD } from "./timing.ts";

/** A project that is withheld for a day is one project-day. Fewer than this give no figure. */
export const LEAST_WITHHELD = 30;
/** `status` looks back this far, so a figure must come within it. */
export const PAYOFF_DAYS = 7;
/** A result that lasts longer outlives most of a withheld day. */
export const LONGEST_WITHHELD_LIFE = 12 * 3600;

export interface Fleet {
  /** Those with a selected query. */
  projects: number;
  hitsSeen: boolean;
  /** How many seconds most results last. */
  life: number;
}

export function leastProjects(share: number): number {
  return Math.ceil(LEAST_WITHHELD / PAYOFF_DAYS / share);
}

/** The share of projects to withhold. It is 0 where the holdout is not needed, or no figure could come of it. */
export function holdoutShare({ projects, hitsSeen, life }: Fleet, settings: WarmingSettings): number {
  const share = settings.HOLDOUT_SHARE;
  return !hitsSeen && life <= LONGEST_WITHHELD_LIFE && projects >= leastProjects(share) ? share : 0;
}

/** `day` is a UTC day, counted from the epoch. */
export function isWithheldOn(day: number, project: string, share: number): boolean {
  return share > 0 && stableFraction(`holdout:${day}:${project}`) < share;
}

/**
 * A warm is also withheld in the evening before, if its result would last for hours of the withheld day. Otherwise a
 * tenant whose morning is at UTC's midnight would be as warm as ever, and the holdout would find too little.
 */
export function isWithheld(project: string, now: number, life: number, share: number): boolean {
  if (life > LONGEST_WITHHELD_LIFE) return false;
  const [today, lastDay] = [dayOf(now), dayOf(now + Math.max(life - PASS_PERIOD, 0))];
  return isWithheldOn(today, project, share) || (lastDay > today && isWithheldOn(lastDay, project, share));
}
