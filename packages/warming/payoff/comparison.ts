// The holdout's arithmetic. A withheld project is compared with what it would have missed had it been warmed, and that
// is judged from its own past and from how the others fared that day. So it needs no model of the cache.

import * as z from "zod";
import { LEAST_WITHHELD } from "../forecast/holdout.ts";

/** A normal estimate falls within this many standard errors of the truth 95 times in 100. */
const Z = 1.96;

export interface ProjectDay {
  isWithheld: boolean;
  /** The query time of its users' misses that day. */
  missed: number;
  /** How much it is used, by the days before. Any measure will do, but a better one makes the interval narrower. */
  size: number;
}

/** Sums over projects. `expected` is what each would miss when warmed. */
const sums = z.object({
  count: z.number(),
  missed: z.number(),
  expected: z.number(),
  missed_squares: z.number(),
  products: z.number(),
  expected_squares: z.number(),
});
type Sums = z.infer<typeof sums>;

/** One day's, as it is stored. Times are in seconds. */
export const comparison = z.object({ withheld: sums, warmed: sums });
export type Comparison = z.infer<typeof comparison>;

function total<Item>(items: Item[], amount: (item: Item) => number): number {
  return items.reduce((sum, item) => sum + amount(item), 0);
}

export function compareDay(projects: ProjectDay[]): Comparison {
  const { withheld = [], warmed = [] } = Object.groupBy(projects, ({ isWithheld }) =>
    isWithheld ? "withheld" : "warmed",
  );
  // The warmed projects show how busy the day was: a Sunday is not a Monday.
  const missedForSize = total(warmed, ({ missed }) => missed) / (total(warmed, ({ size }) => size) || 1);
  const expected = ({ size }: ProjectDay): number => missedForSize * size;
  const sumsOf = (some: ProjectDay[]): Sums => ({
    count: some.filter((project) => expected(project) > 0).length,
    missed: total(some, ({ missed }) => missed),
    expected: total(some, expected),
    missed_squares: total(some, ({ missed }) => missed ** 2),
    products: total(some, (project) => project.missed * expected(project)),
    expected_squares: total(some, (project) => expected(project) ** 2),
  });
  return { withheld: sumsOf(withheld), warmed: sumsOf(warmed) };
}

function added(all: Sums[]): Sums {
  const keys = Object.keys(sums.shape) as (keyof Sums)[];
  return Object.fromEntries(keys.map((key) => [key, total(all, (one) => one[key])])) as Sums;
}

/** The sum of the squares by which the projects' misses differ from `ratio` times what was expected. */
function scatter({ missed_squares, products, expected_squares }: Sums, ratio: number): number {
  return Math.max(missed_squares - 2 * ratio * products + ratio ** 2 * expected_squares, 0);
}

export interface Spared {
  seconds: number;
  interval: [low: number, high: number];
}

/** The query time that warming spared users on these days. Undefined with too few withheld project-days. */
export function estimateSpared(days: Comparison[]): Spared | undefined {
  const [withheld, warmed] = [added(days.map((day) => day.withheld)), added(days.map((day) => day.warmed))];
  if (withheld.count < LEAST_WITHHELD || !withheld.missed) return undefined;

  // Without warming, the warmed projects would have missed this many times as much.
  const ratio = withheld.missed / withheld.expected;
  const byWithheld = scatter(withheld, ratio) / withheld.missed ** 2;
  // A few large projects hold much of the scatter, and the withheld may include none. The warmed ones do, and
  // their scatter is taken to grow in step with the misses.
  const byWarmed = scatter(warmed, 1) / (warmed.expected * withheld.missed);
  const relativeError = Math.sqrt(Math.max(byWithheld, byWarmed) * (1 + withheld.expected / warmed.expected));

  const spared = (times: number): number => (times - 1) * warmed.missed;
  // The ratio is positive and its error grows with it, so the interval is taken on its logarithm.
  const margin = Math.exp(Z * relativeError);
  return { seconds: spared(ratio), interval: [spared(ratio / margin), spared(ratio * margin)] };
}
