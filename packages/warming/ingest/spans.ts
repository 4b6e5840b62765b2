// Stretches of time, in epoch seconds.
import { DAY, epochSeconds, floorTo, HOUR, plus } from "../../runtime/time.ts";

/** Both ends included. */
export type Span = [from: number, to: number];

/** The rollup's unit of time. At a quarter of an hour, an hourly pass finds all but 20 minutes rolled. */
export const SLICE = 900;
/** A slice is sealed this long after it ends: the log is then taken to hold all of it. */
export const SEAL_SECONDS = 900;

export function inSpans(time: string, spans: Span[]): string {
  return `(${spans.map(([from, to]) => `${time} BETWEEN ${from} AND ${to}`).join(" OR ")})`;
}

export function lookbackStart(days: number, now: Date): number {
  return epochSeconds(plus(floorTo(now, HOUR), -days * DAY));
}

/** The start of each sealed slice from `from` on. */
export function sealedSlices(from: number, now: Date): number[] {
  return Array.from(
    { length: Math.floor((epochSeconds(now) - SEAL_SECONDS - from) / SLICE) },
    (_, index) => from + index * SLICE,
  );
}

/** Joins rising slices into unbroken spans of at most `maxSeconds`. */
export function spansOf(slices: number[], maxSeconds = Infinity): Span[] {
  const spans: Span[] = [];
  for (const slice of slices) {
    const last = spans.at(-1);
    if (last?.[1] === slice - 1 && slice - last[0] < maxSeconds) last[1] += SLICE;
    else spans.push([slice, slice + SLICE - 1]);
  }
  return spans;
}
