// A straight line in log-odds cannot fit both a bot that comes without fail and people who mostly do not. A second,
// small regression bends the first one's score until the chances come true as often as they say.

import { sigmoid } from "./features.ts";
import type { Example } from "./regression.ts";
import { dot, fitWeights } from "./regression.ts";

/** The line may bend at the scores -4, -2.5, -1 and 1, which are chances of about 2%, 8%, 27% and 73%. */
function bent(score: number): number[] {
  return [1, score, Math.max(score + 4, 0), Math.max(score + 2.5, 0), Math.max(score + 1, 0), Math.max(score - 1, 0)];
}

export function fitCalibration(examples: Example[], weights: number[]): number[] {
  const scored = examples.map((example) => ({
    ...example,
    features: Float64Array.from(bent(dot(weights, example.features))),
  }));
  return fitWeights(scored, [0, 1, 0, 0, 0, 0], 5);
}

export function calibrated(calibration: number[], score: number): number {
  return sigmoid(dot(calibration, bent(score)));
}
