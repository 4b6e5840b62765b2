import { sigmoid } from "./features.ts";

export interface Example {
  features: Float64Array;
  happened: boolean;
  /** How many cases it stands for. */
  weight: number;
}

export function dot(weights: ArrayLike<number>, features: ArrayLike<number>): number {
  let sum = 0;
  for (let index = 0; index < features.length; index++) sum += (weights[index] as number) * (features[index] as number);
  return sum;
}

/** Logistic regression by Newton's method. `ridge` pulls the weights toward `prior`. A good `start` only saves time. */
export function fitWeights(examples: Example[], prior: number[], ridge: number, start = prior): number[] {
  const size = prior.length;
  const lossOf = (some: number[]): number =>
    examples.reduce(
      (sum, { features, happened, weight }) =>
        sum - weight * Math.log(sigmoid((happened ? 1 : -1) * dot(some, features))),
      some.reduce((sum, weight, index) => sum + (ridge / 2) * (weight - (prior[index] as number)) ** 2, 0),
    );
  let [weights, loss] = [start, lossOf(start)];
  for (let round = 0; round < 30; round++) {
    const slope = weights.map((weight, index) => ridge * ((prior[index] as number) - weight));
    const curvature = weights.map((_, row) => new Float64Array(row + 1).fill(ridge, row));
    for (const { features, happened, weight } of examples) {
      const chance = sigmoid(dot(weights, features));
      for (let row = 0; row < size; row++) {
        const scaled = weight * (features[row] as number);
        (slope[row] as number) += scaled * (Number(happened) - chance);
        const line = curvature[row] as Float64Array;
        const bend = scaled * chance * (1 - chance);
        for (let column = 0; column <= row; column++) (line[column] as number) += bend * (features[column] as number);
      }
    }
    const step = solve(curvature, slope);
    // Far from the answer a whole step overshoots, so it is halved until it helps.
    const [before, from] = [loss, weights];
    for (let length = 1; loss === before && length > 1e-6; length /= 2) {
      const tried = from.map((weight, index) => weight + length * (step[index] as number));
      const triedLoss = lossOf(tried);
      if (triedLoss < loss) [weights, loss] = [tried, triedLoss];
    }
    if (before - loss < 0.001 * loss) break;
  }
  return weights;
}

/** Solves a symmetric, positive definite system, given as its lower triangle, which is overwritten (Cholesky). */
function solve(lower: Float64Array[], values: number[]): number[] {
  const solution = [...values];
  for (const [row, line] of lower.entries()) {
    for (const [column, other] of lower.slice(0, row + 1).entries()) {
      const rest = (line[column] as number) - dot(line, other.subarray(0, column));
      line[column] = column === row ? Math.sqrt(rest) : rest / (other[column] as number);
    }
    solution[row] = ((solution[row] as number) - dot(solution, line.subarray(0, row))) / (line[row] as number);
  }
  for (const [row, line] of [...lower.entries()].reverse()) {
    const value = (solution[row] as number) / (line[row] as number);
    solution[row] = value;
    for (let column = 0; column < row; column++) (solution[column] as number) -= value * (line[column] as number);
  }
  return solution;
}
