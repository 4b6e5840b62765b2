// Learns the forecast by asking, of each past hour: given what was known then, did someone ask?

import { fitCalibration } from "./calibration.ts";
import type { Model } from "./chance.ts";
import { fleetFeatures, PROJECT, priorWeights, VARIANT, variantPast } from "./chance.ts";
import { writeFeatures } from "./features.ts";
import type { VariantHistory } from "./history.ts";
import { hourOf } from "./history.ts";
import type { Example } from "./regression.ts";
import { fitWeights } from "./regression.ts";
import { passAfter, startOffset } from "./timing.ts";

export const SAMPLED_PROJECTS = 500;

export interface SampledProject {
  project_id: string;
  asked: number[];
  /** Selected or not: a fortnight shows a weekly visitor's return only in a variant that had been asked for once. */
  variants: (Pick<VariantHistory, "asked" | "warmed"> & { weight: number })[];
}

/** About this many examples of each outcome are weighed. The rest are thinned out, and the kept ones stand for them. */
const EXAMPLES = 10_000;
/** An `earlier` model of the same fleet makes it quicker. */
export function learn(
  sample: SampledProject[],
  now: number,
  freshSeconds: number,
  hitsSeen: boolean,
  earlier?: Model,
): Model {
  const since = sample.reduce((first, { asked }) => Math.min(first, asked[0] ?? now), now);
  const fleet = Array.from({ length: hourOf(now) - hourOf(since) + 1 }, () => 0);
  for (const { asked } of sample)
    for (const hour of new Set(asked.map(hourOf))) (fleet[hour - hourOf(since)] as number)++;
  // A span much longer than this would leave few whole examples. Forecasting a shorter one errs toward warming less.
  const fresh = Math.min(freshSeconds, Math.max(3600, Math.floor((now - since) / 3 / 3600) * 3600));
  const model: Model = { learnt: null, since, fresh, hits_seen: hitsSeen, fleet };

  const counts = [0, 0];
  eachCase(model, sample, now, (happened) => void (counts[Number(happened)] as number)++);
  // Under a day of history, or no variant ever asked for again, teaches nothing.
  if (now - since < 86_400 || !counts[1]) return model;

  const examples: Example[] = [];
  const fleetRows = new Map<number, Float64Array>();
  const kept = counts.map((count) => Math.min(1, EXAMPLES / count));
  eachCase(model, sample, now, (happened, project, variant, pass, start) => {
    // Multiples of these spread evenly, and share no period with a day or a week. The same past gives the same draws.
    const spread = (variant.asked[0] ?? 0) * 0.754_877_666_2 + (pass / 3600) * 0.618_033_988_7;
    const share = kept[Number(happened)] as number;
    if (spread - Math.floor(spread) >= share) return;
    const moment = { since, now: pass, start, fresh };
    if (!fleetRows.has(pass)) fleetRows.set(pass, fleetFeatures(model, { ...moment, start: pass }));
    const features = (fleetRows.get(pass) as Float64Array).slice();
    writeFeatures(project, moment, features, PROJECT);
    writeFeatures(variantPast(model, variant), moment, features, VARIANT);
    examples.push({
      features,
      happened,
      weight: variant.weight / share,
    });
  });
  // A dashboard's queries come together, so in a larger sample each example tells less than it seems to.
  const ridge = Math.min(Math.sqrt(sample.reduce((sum, { variants }) => sum + variants.length, 0)), 15);
  const weights = fitWeights(examples, priorWeights(fresh), ridge, earlier?.learnt?.weights);
  return { ...model, learnt: { weights, calibration: fitCalibration(examples, weights) } };
}

type OnCase = (
  happened: boolean,
  project: SampledProject,
  variant: SampledProject["variants"][number],
  pass: number,
  start: number,
) => void;

/**
 * Each pass since each variant's first request, as far as what followed it is known. The first quarter of the history
 * only serves as a past: with so little behind them, its cases are unlike any that a real pass meets.
 */
function eachCase({ since, fresh, hits_seen }: Model, sample: SampledProject[], now: number, onCase: OnCase): void {
  for (const project of sample) {
    const offset = startOffset(project.project_id);
    for (const variant of project.variants) {
      const { asked, warmed } = variant;
      let [request, warm] = [0, 0];
      for (
        let pass = passAfter(Math.max(asked[0] ?? now, since + (now - since) / 4));
        pass + offset + fresh <= now;
        pass += 3600
      ) {
        const start = pass + offset;
        while ((asked[request] ?? Infinity) <= start) request++;
        while ((warmed[warm] ?? Infinity) <= start - fresh / 2) warm++;
        const wasWarm = (warmed[warm] ?? Infinity) < start + fresh / 2;
        if (hits_seen || !wasWarm) onCase((asked[request] ?? Infinity) <= start + fresh, project, variant, pass, start);
      }
    }
  }
}
