// The chance that someone asks for a variant while a result computed now stays fresh.

import { calibrated } from "./calibration.ts";
import { FEATURES, type Moment, type Past, RHYTHM_FEATURES, WEEKLY_RATE, writeFeatures } from "./features.ts";
import { hourOf, type VariantHistory } from "./history.ts";
import { dot } from "./regression.ts";

export interface Model {
  /** Null with too little history to learn from. Every chance is then 0. */
  learnt: { weights: number[]; calibration: number[] } | null;
  /** Where the history that it learnt from starts. */
  since: number;
  /** The span that it was taught to forecast, in seconds. */
  fresh: number;
  hits_seen: boolean;
  /** How many projects asked for something in each hour from `since` on. */
  fleet: number[];
}

/** The constant, then the features of the variant, its project and the fleet. */
export const WEIGHTS = 1 + 2 * FEATURES + RHYTHM_FEATURES;
export const VARIANT = 1;
export const PROJECT = VARIANT + FEATURES;
const FLEET = PROJECT + FEATURES;

/** Where hits are not logged, an hour that we kept warm is unknown, not empty. It counts as this much of a request. */
const UNSEEN_REQUEST = 0.15;

export function variantPast({ hits_seen }: Model, { asked, warmed }: Pick<VariantHistory, "asked" | "warmed">): Past {
  if (hits_seen || !warmed.length) return { asked };
  // Guesses never outweigh what was seen, or warming would feed on itself.
  const weight = Math.min(UNSEEN_REQUEST, asked.length / warmed.length);
  return { asked, guessed: { times: warmed, weight: () => weight } };
}

/** Where learning starts from: a variant goes on at its own rate, shaped by the mean of its four rhythms. */
export function priorWeights(fresh: number): number[] {
  return Array(WEIGHTS)
    .fill(0)
    .fill(1 / RHYTHM_FEATURES, VARIANT, VARIANT + RHYTHM_FEATURES)
    .with(VARIANT + WEEKLY_RATE, 1)
    .with(0, Math.log(fresh / 604_800));
}

/** A row of features with the constant and the fleet's part filled in. */
export function fleetFeatures({ fleet, since }: Model, moment: Moment): Float64Array {
  const ended = fleet.slice(0, Math.max(hourOf(moment.now) - hourOf(since), 0));
  const times = ended.map((_, index) => (hourOf(since) + index) * 3600);
  const [own, features] = [new Float64Array(FEATURES), new Float64Array(WEIGHTS).fill(1, 0, 1)];
  writeFeatures({ asked: [], guessed: { times, weight: (index) => ended[index] ?? 0 } }, moment, own, 0);
  // Only its rhythm: the fleet's latest hours are not known between selections, and its size says nothing.
  features.set(own.subarray(0, RHYTHM_FEATURES), FLEET);
  return features;
}

export type ChanceOf = (history: VariantHistory) => number;

/** For a pass planned at `now`: takes a project's request times and its start, and gives its variants' chances. */
export function forecastAt(model: Model, now: number): (asked: number[], start: number) => ChanceOf {
  const { learnt, since, fresh } = model;
  if (!learnt) return () => () => 0;
  const fleet = fleetFeatures(model, { since, now, start: now, fresh });
  return (asked, start) => {
    const [moment, features] = [{ since, now, start, fresh }, fleet.slice()];
    writeFeatures({ asked }, moment, features, PROJECT);
    return (history) => {
      writeFeatures(variantPast(model, history), moment, features, VARIANT);
      return calibrated(learnt.calibration, dot(learnt.weights, features));
    };
  };
}
