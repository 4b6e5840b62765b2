// Turns a list of past times into the numbers that the forecast weighs. Only how long ago a request came matters,
// never the clock or the calendar, so a project's time zone and working week need no setting.
import { DAY_SECONDS, HOUR_SECONDS } from "../../runtime/time.ts";
import { hourOf } from "./history.ts";
import { PASS_PERIOD } from "./timing.ts";

/** The history runs from `since` to `now`, and the forecast is for the hour that follows. */
export interface Moment {
  since: number;
  now: number;
}

const HALF_LIFE_HOURS = [0.5, 3, 24, 96];
/**
 * A day and a week ago: each at just this time, and roughly then. `period` and `blur` are in hours. `smoothing` is added
 * to both the requests that were seen and those that were expected, so that a few requests show no rhythm.
 */
const RHYTHMS = [
  { period: 24, blur: 0.15, smoothing: 0.1 },
  { period: 24, blur: 1, smoothing: 0.1 },
  { period: 168, blur: 0.4, smoothing: 0.02 },
  { period: 168, blur: 3, smoothing: 0.05 },
];
/** A kernel weighs each past request by its age. The rhythms and the half-lives are one each. */
const KERNEL_COUNT = HALF_LIFE_HOURS.length + RHYTHMS.length;
const STEP = 300;
/** Past the longest lookback, with the age of an expired selection on top. */
const STEPS = (100 * DAY_SECONDS) / STEP;

/** These come first among the features. */
export const RHYTHM_COUNT = RHYTHMS.length;
/** The places of the six features that follow the kernels. */
export const WEEKLY_RATE = KERNEL_COUNT;
const DAYS_ASKED = KERNEL_COUNT + 1;
const IS_FIRST = KERNEL_COUNT + 2;
const SINCE_LAST = KERNEL_COUNT + 3;
const FIRST_TO_LAST = KERNEL_COUNT + 4;
const PUNCTUALITY = KERNEL_COUNT + 5;
export const FEATURE_COUNT = KERNEL_COUNT + 6;

export function sigmoid(value: number): number {
  return 1 / (1 + Math.exp(-value));
}

/** How much a request counts for each kernel, by its age in steps, and the running sums of that. */
function tabulate(): { weights: Float64Array; totals: Float64Array } {
  const [weights, totals] = [new Float64Array(STEPS * KERNEL_COUNT), new Float64Array(STEPS * KERNEL_COUNT)];
  const window = PASS_PERIOD / 3600;
  for (let step = 0; step < STEPS; step++) {
    const age = ((step + 0.5) * STEP) / 3600;
    const recency = HALF_LIFE_HOURS.map((halfLife) => 0.5 ** (age / halfLife));
    // Whether the request, repeated after whole periods, would come in the next hour.
    const rhythm = RHYTHMS.map(({ period, blur }) => {
      const repeatsIn = Math.max(1, Math.round((age + window / 2) / period)) * period - age;
      return sigmoid(repeatsIn / blur) - sigmoid((repeatsIn - window) / blur);
    });
    for (const [kernel, weight] of [...rhythm, ...recency].entries()) {
      const at = step * KERNEL_COUNT + kernel;
      weights[at] = weight;
      totals[at] = weight + (totals[at - KERNEL_COUNT] ?? 0);
    }
  }
  return { weights, totals };
}

let table: ReturnType<typeof tabulate> | undefined;

function rowOf(age: number): number {
  return Math.min(Math.floor(age / STEP), STEPS - 1) * KERNEL_COUNT;
}

/** Requests, and more times that each count for `weight` of one. */
export interface Past {
  asked: number[];
  guessed?: { times: number[]; weight(index: number): number };
}

/** Writes FEATURE_COUNT numbers into `out` from `at` on. This is the forecast's inner loop, so it allocates nothing. */
export function writeFeatures({ asked, guessed }: Past, moment: Moment, out: Float64Array, at: number): void {
  const { since, now } = moment;
  table ??= tabulate();
  const { weights, totals } = table;
  for (let kernel = 0; kernel < KERNEL_COUNT; kernel++) out[at + kernel] = 0;

  let hours = 0;
  let days = 0;
  let known = 0;
  let last = since;
  for (let dayEnds = 0; known < asked.length && (asked[known] as number) <= now; known++) {
    const time = asked[known] as number;
    const next = known + 1 < asked.length ? (asked[known + 1] as number) : now + 1;
    // An hour counts once, whether it has one time or two.
    const shared = (known > 0 && hourOf(last) === hourOf(time)) || (next <= now && hourOf(next) === hourOf(time));
    hours += add(weights, rowOf(now - time), shared ? 0.5 : 1, out, at);
    // A day is counted from its first request and not by the calendar, so that no time zone is needed.
    if (time >= dayEnds) {
      days++;
      dayEnds = time + 16 * 3600;
    }
    last = time;
  }
  for (let index = 0; guessed && index < guessed.times.length && (guessed.times[index] as number) <= now; index++) {
    const midway = Math.min((guessed.times[index] as number) + PASS_PERIOD / 2, now);
    hours += add(weights, rowOf(now - midway), guessed.weight(index), out, at);
  }

  const span = Math.max(now - since, HOUR_SECONDS);
  // The share of days on which it was asked for at just this time, which tells a machine from a person with a habit.
  const daily = (out[at] as number) / ((STEP / 3600) * (totals[rowOf(span)] as number) + 1);
  out[at + PUNCTUALITY] = 4 * daily ** 2;
  for (let kernel = 0; kernel < RHYTHM_COUNT; kernel++) {
    // A rhythm is compared with what the same requests would give if spread evenly, so a short history shows none.
    const even = (hours * STEP * (totals[rowOf(span) + kernel] as number)) / span;
    const { smoothing } = RHYTHMS[kernel] as (typeof RHYTHMS)[number];
    out[at + kernel] = Math.log(((out[at + kernel] as number) + smoothing) / (even + smoothing));
  }
  for (let kernel = RHYTHM_COUNT; kernel < KERNEL_COUNT; kernel++)
    out[at + kernel] = Math.log(1 + (out[at + kernel] as number) / 0.05);
  out[at + WEEKLY_RATE] = Math.log(((hours + 0.5) * 604_800) / (span + DAY_SECONDS));
  out[at + DAYS_ASKED] = Math.log(1 + days);
  out[at + IS_FIRST] = Number(known <= 1);
  out[at + SINCE_LAST] = Math.log(1 + (now - last) / DAY_SECONDS);
  out[at + FIRST_TO_LAST] = Math.log(1 + (last - Math.min(asked[0] ?? last, last)) / DAY_SECONDS);
}

function add(weights: Float64Array, row: number, weight: number, out: Float64Array, at: number): number {
  for (let kernel = 0; kernel < KERNEL_COUNT; kernel++)
    (out[at + kernel] as number) += weight * (weights[row + kernel] as number);
  return weight;
}
