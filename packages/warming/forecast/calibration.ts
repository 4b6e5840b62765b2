// A straight line in log-odds cannot fit both a bot that comes without fail and people who mostly do not. A second,
// small regression bends the first one's score until the chances come true as often as they say.

import { sigmoid } from "./features.ts";
import type { Example } from "./regression.ts";
import { dot, fitWeights } from "./regression.ts";

const BENDS = [-4, -2.5, -1, 1];

function bent(score: number): number[] {
  return [1, score, ...BENDS.map((bend) => Math.max(score - bend, 0))];
}

export function fitCalibration(examples: Example[], weights: number[]): number[] {
  const scored = examples.map((example) => ({
    ...example,
    features: Float64Array.from(bent(dot(weights, example.features))),
  }));
  return fitWeights(scored, [0, 1, ...BENDS.map(() => 0)], 5);
}

export function calibrated(calibration: number[], score: number): number {
  return sigmoid(dot(calibration, bent(score)));
}
