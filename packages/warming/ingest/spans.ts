// Stretches of time, in epoch seconds.
import { DAY, epochSeconds, floorTo, HOUR, plus } from "../../runtime/time.ts";

/** Both ends included. */
export type Span = [from: number, to: number];

/** The store's unit of time. It keeps the first and the last request of each slice, and how many there were. */
export const SLICE = 900;

/** The start of the slice that holds this time. */
export function sliceOf(time: number): number {
  return Math.floor(time / SLICE) * SLICE;
}

export function lookbackStart(days: number, now: Date): number {
  return epochSeconds(plus(floorTo(now, HOUR), -days * DAY));
}

/** The start of each slice that the span touches. */
export function slicesIn([from, to]: Span): number[] {
  return Array.from({ length: (sliceOf(to) - sliceOf(from)) / SLICE + 1 }, (_, index) => sliceOf(from) + index * SLICE);
}

/** Joins slices into unbroken spans, in rising order. None goes past `until`. */
export function spansOf(slices: number[], until: number): Span[] {
  const spans: Span[] = [];
  for (const slice of slices.toSorted((a, b) => a - b)) {
    const [last, end] = [spans.at(-1), Math.min(slice + SLICE - 1, until)];
    if (last?.[1] === slice - 1) last[1] = end;
    else spans.push([slice, end]);
  }
  return spans;
}
