// The chance that someone asks for a variant in the next hour.

import * as z from "zod";
import { HOUR_SECONDS } from "../../runtime/time.ts";
import { calibrated } from "./calibration.ts";
import { FEATURE_COUNT, type Moment, type Past, RHYTHM_COUNT, WEEKLY_RATE, writeFeatures } from "./features.ts";
import { hourOf, type VariantHistory } from "./history.ts";
import { dot } from "./regression.ts";
import { PASS_PERIOD } from "./timing.ts";

/** A row has the constant, and then the features of the variant, its project and the fleet. */
const WEIGHT_COUNT = 1 + 2 * FEATURE_COUNT + RHYTHM_COUNT;
export const VARIANT_START = 1;
export const PROJECT_START = VARIANT_START + FEATURE_COUNT;
const FLEET_START = PROJECT_START + FEATURE_COUNT;

const numbers = z.array(z.number());

export const model = z.object({
  /** Null with too little history to learn from. Every chance is then 0. */
  learnt: z.object({ weights: numbers.length(WEIGHT_COUNT), calibration: numbers }).nullable(),
  /** Where the history that it learnt from starts. */
  since: z.number(),
  hits_seen: z.boolean(),
  /** How many projects asked for something in each hour from `since` on. */
  fleet: numbers,
});
export type Model = z.infer<typeof model>;

/** Where hits are not logged, an hour that we kept warm is unknown, not empty. It counts as this much of a request. */
const UNSEEN_REQUEST = 0.15;

export function variantPast({ hits_seen }: Model, { asked, warmed }: Pick<VariantHistory, "asked" | "warmed">): Past {
  if (hits_seen || !warmed.length) return { asked };
  // The guessed requests never outweigh the real ones, or each warm would raise the chance that justifies the next.
  const weight = Math.min(UNSEEN_REQUEST, asked.length / warmed.length);
  return { asked, guessed: { times: warmed, weight: () => weight } };
}

/** Where learning starts from: a variant goes on at its own rate, shaped by the mean of its four rhythms. */
export function priorWeights(): number[] {
  const weights: number[] = Array(WEIGHT_COUNT).fill(0);
  // The features are logarithms, so this constant turns a rate for a week into one for an hour.
  weights[0] = Math.log(PASS_PERIOD / 604_800);
  weights[VARIANT_START + WEEKLY_RATE] = 1;
  return weights.fill(1 / RHYTHM_COUNT, VARIANT_START, VARIANT_START + RHYTHM_COUNT);
}

/** A row of features with the constant and the fleet's part filled in. */
export function fleetFeatures({ fleet, since }: Model, moment: Moment): Float64Array {
  const ended = fleet.slice(0, Math.max(hourOf(moment.now) - hourOf(since), 0));
  const times = ended.map((_, index) => (hourOf(since) + index) * HOUR_SECONDS);
  const [own, features] = [new Float64Array(FEATURE_COUNT), new Float64Array(WEIGHT_COUNT).fill(1, 0, 1)];
  writeFeatures({ asked: [], guessed: { times, weight: (index) => ended[index] ?? 0 } }, moment, own, 0);
  // Only its rhythm: the fleet's latest hours are not known between selections, and its size says nothing about one variant.
  features.set(own.subarray(0, RHYTHM_COUNT), FLEET_START);
  return features;
}

type ChanceOf = (history: VariantHistory) => number;

/** For a pass planned at `now`: takes a project's request times, and gives its variants' chances. */
export function forecastAt(model: Model, now: number): (asked: number[]) => ChanceOf {
  const { learnt, since } = model;
  if (!learnt) return () => () => 0;
  const moment = { since, now };
  const fleet = fleetFeatures(model, moment);
  return (asked) => {
    const features = fleet.slice();
    writeFeatures({ asked }, moment, features, PROJECT_START);
    return (history) => {
      writeFeatures(variantPast(model, history), moment, features, VARIANT_START);
      return calibrated(learnt.calibration, dot(learnt.weights, features));
    };
  };
}

/** For a long TTL, only this many hours count toward the chance that the result is read. */
const MOST_HOURS_AHEAD = 24;

/**
 * Like `forecastAt`, but for a result's whole TTL. Each hour's chance is forecast as if nobody had asked until then, so
 * the chances that nobody asks multiply.
 */
export function forecastOverTtl(
  model: Model,
  now: number,
): (asked: number[]) => (history: VariantHistory, ttl: number) => number {
  const forecasts: ReturnType<typeof forecastAt>[] = [];
  return (asked) => {
    const hours: ChanceOf[] = [];
    return (history, ttl) => {
      let nobody = 1;
      for (let hour = 0; hour < Math.min(ttl / PASS_PERIOD, MOST_HOURS_AHEAD); hour++) {
        const forecast = forecasts[hour] ?? forecastAt(model, now + hour * PASS_PERIOD);
        const chanceOf = hours[hour] ?? forecast(asked);
        [forecasts[hour], hours[hour]] = [forecast, chanceOf];
        nobody *= (1 - chanceOf(history)) ** Math.min(ttl / PASS_PERIOD - hour, 1);
      }
      return 1 - nobody;
    };
  };
}
