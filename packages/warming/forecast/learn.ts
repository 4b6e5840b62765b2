// Learns the forecast by asking, of each past hour: given what was known then, did someone ask?

import { DAY_SECONDS } from "../../runtime/time.ts";
import { fitCalibration } from "./calibration.ts";
import type { Model } from "./chance.ts";
import { fleetFeatures, PROJECT_START, priorWeights, VARIANT_START, variantPast } from "./chance.ts";
import { writeFeatures } from "./features.ts";
import { hourOf } from "./history.ts";
import type { Example } from "./regression.ts";
import { fitWeights } from "./regression.ts";
import type { SampledProject } from "./sample.ts";
import { withFairWeights } from "./sample.ts";
import { PASS_PERIOD, passAfter } from "./timing.ts";

interface Lessons {
  sample: SampledProject[];
  hitsSeen: boolean;
}

/** About this many examples of each outcome are weighed. The rest are thinned out, and the kept ones stand for them. */
const EXAMPLES = 10_000;

/** `ttl` is how long most results last. An `earlier` model of the same fleet makes it quicker. */
export function learn({ sample: unweighed, hitsSeen }: Lessons, now: number, ttl: number, earlier?: Model): Model {
  const sample = withFairWeights(unweighed);
  const since = sample.reduce((first, { asked }) => Math.min(first, asked[0] ?? now), now);
  const fleet = Array.from({ length: hourOf(now) - hourOf(since) + 1 }, () => 0);
  for (const { asked } of sample)
    for (const hour of new Set(asked.map(hourOf))) (fleet[hour - hourOf(since)] as number)++;
  const model: Model = { learnt: null, since, hits_seen: hitsSeen, fleet };

  const total = { happened: 0, not: 0 };
  eachCase(model, sample, now, ttl, (happened, _, { weight }) => {
    if (happened) total.happened += weight;
    else total.not += weight;
  });
  // Under a day of history, or no variant ever asked for again, teaches nothing.
  if (now - since < DAY_SECONDS || !total.happened) return model;

  const examples: Example[] = [];
  const fleetRows = new Map<number, Float64Array>();
  eachCase(model, sample, now, ttl, (happened, project, variant, pass) => {
    // Each case needs a draw that says whether it is kept. The fractions of these multiples are spread evenly, share no
    // period with a day or a week, and are the same for the same past.
    const spread = (variant.asked[0] ?? 0) * 0.754_877_666_2 + (pass / PASS_PERIOD) * 0.618_033_988_7;
    const share = Math.min((EXAMPLES * variant.weight) / (happened ? total.happened : total.not), 1);
    if (spread - Math.floor(spread) >= share) return;
    const moment = { since, now: pass };
    if (!fleetRows.has(pass)) fleetRows.set(pass, fleetFeatures(model, moment));
    const features = (fleetRows.get(pass) as Float64Array).slice();
    writeFeatures(project, moment, features, PROJECT_START);
    writeFeatures(variantPast(model, variant), moment, features, VARIANT_START);
    examples.push({
      features,
      happened,
      weight: variant.weight / share,
    });
  });
  // A dashboard's queries come together, so in a larger sample each example tells less than it seems to. The pull
  // toward the prior weights therefore grows with the sample.
  const ridge = Math.min(Math.sqrt(sample.reduce((sum, { variants }) => sum + variants.length, 0)), 15);
  const weights = fitWeights(examples, priorWeights(), ridge, earlier?.learnt?.weights);
  return { ...model, learnt: { weights, calibration: fitCalibration(examples, weights) } };
}

type OnCase = (
  happened: boolean,
  project: SampledProject,
  variant: SampledProject["variants"][number],
  pass: number,
) => void;

function timeAt(times: number[], index: number): number {
  return index < times.length ? (times[index] as number) : Infinity;
}

/**
 * Each pass since each variant's first request, as far as what followed it is known. The first quarter of the history
 * only serves as a past: with so little behind them, its cases are unlike any that a real pass meets.
 */
function eachCase(
  { since, hits_seen }: Model,
  sample: SampledProject[],
  now: number,
  ttl: number,
  onCase: OnCase,
): void {
  for (const project of sample) {
    for (const variant of project.variants) {
      const { asked, warmed } = variant;
      const first = passAfter(Math.max(asked[0] ?? now, since + (now - since) / 4));
      // The first request after the pass, and the first warm whose result lasts into the middle of its hour.
      let [request, warm] = [0, 0];
      let [askedAt, warmedAt] = [timeAt(asked, 0), timeAt(warmed, 0)];
      for (let pass = first; pass + PASS_PERIOD <= now; pass += PASS_PERIOD) {
        const midway = pass + PASS_PERIOD / 2;
        while (askedAt <= pass) askedAt = timeAt(asked, ++request);
        while (warmedAt + ttl <= midway) warmedAt = timeAt(warmed, ++warm);
        // Where hits are not logged, nobody knows whether a result that we kept warm was asked for.
        const wasWarm = warmedAt < midway;
        if (hits_seen || !wasWarm) onCase(askedAt <= pass + PASS_PERIOD, project, variant, pass);
      }
    }
  }
}
