// What is known of a variant's past. All times in this folder are epoch seconds, and lists of them rise.

import * as z from "zod";
import { DAY_SECONDS, HOUR_SECONDS } from "../../runtime/time.ts";

export const times = z.array(z.int());

export const variantHistory = z.object({
  /** The first and the last request of each hour. That tells exactly whether a span of an hour or more had one. */
  asked: times,
  /** The last of our own warms in each hour. */
  warmed: times,
  /** For the latest few hours in which it was computed: the last time, and the slowest duration, or 0 if unknown. */
  computed: z.array(z.tuple([z.int(), z.int()])),
});
export type VariantHistory = z.infer<typeof variantHistory>;

const COMPUTED_HOURS = 5;
export const UNKNOWN_COST_MS = 1000;
/** A logged query that takes under `QUICK_MS` is a cache hit, flagged or not, if its variant has taken `SLOW_MS` before. */
export const QUICK_MS = 10;
export const SLOW_MS = 200;

export function hourOf(time: number): number {
  return Math.floor(time / HOUR_SECONDS);
}

/** The UTC day, counted from the epoch. */
export function dayOf(time: number): number {
  return Math.floor(time / DAY_SECONDS);
}

/** This and the two that follow add a time to a history, and must be called in order of time. */
export function noteRequest(asked: number[], time: number): void {
  if (hourOf(asked.at(-2) ?? 0) === hourOf(time)) asked.pop();
  if (asked.at(-1) !== time) asked.push(time);
}

export function noteWarm({ warmed }: VariantHistory, time: number): void {
  if (hourOf(warmed.at(-1) ?? 0) === hourOf(time)) warmed.pop();
  warmed.push(time);
}

export function noteComputed({ computed }: VariantHistory, time: number, ms: number): void {
  const sameHour = hourOf(computed.at(-1)?.[0] ?? 0) === hourOf(time) ? computed.pop() : undefined;
  if (computed.push([time, Math.max(ms, sameHour?.[1] ?? 0)]) > COMPUTED_HOURS) computed.shift();
}

/** A cache that is emptied at every `every` seconds from the epoch, and `offset` more. */
export const cacheClock = z.object({ every: z.int(), offset: z.int() });
export type CacheClock = z.infer<typeof cacheClock>;

/** What can end a variant's result before its TTL does. */
export interface Cutoffs {
  /** Its dates move with the day of asking. It is then another text on each UTC day, so a result serves until midnight at most. */
  moves: boolean;
  clock: CacheClock | null;
  /** When the application said that its project's data had changed. */
  changes?: number[];
}

/** `datedAt` is when the text got its dates, which for a warm is when its pass was planned. */
export function servesUntil(computedAt: number, ttl: number, cutoffs: Cutoffs, datedAt = computedAt): number {
  const { moves, clock, changes } = cutoffs;
  const midnight = moves ? (dayOf(datedAt) + 1) * DAY_SECONDS : Infinity;
  const emptied = clock
    ? (Math.floor((computedAt - clock.offset) / clock.every) + 1) * clock.every + clock.offset
    : Infinity;
  const changed = changes?.find((time) => time > computedAt) ?? Infinity;
  return Math.min(computedAt + ttl, midnight, emptied, changed);
}

/** The median, so that one slow run under load does not make a query costly. Undefined if it was never timed. */
export function measuredCost({ computed }: VariantHistory): number | undefined {
  // Found by counting, since a replay asks this many millions of times, and sorting would allocate.
  let median: number | undefined;
  for (const hour of computed) {
    const ms = hour[1];
    if (!ms || ms >= (median ?? Infinity)) continue;
    // The median is the least time that more than half of the times do not exceed.
    let lead = 0;
    for (const other of computed) if (other[1]) lead += other[1] <= ms ? 1 : -1;
    if (lead > 0) median = ms;
  }
  return median;
}

/** `older` before `from`, which is a whole hour, and `newer` from then on. */
export function joinTimes(older: number[], from: number, newer: number[] = []): number[] {
  return [...older.filter((time) => time < from), ...newer];
}

export function joinHistories(older: VariantHistory, from: number, newer: VariantHistory | undefined): VariantHistory {
  // A quick request counts as a hit only after a slow one. The newer hours may have had no slow one, but the older did.
  const wasSlow = older.computed.some(([, ms]) => ms >= SLOW_MS);
  const computedSince = newer?.computed.filter(([, ms]) => !(wasSlow && ms > 0 && ms < QUICK_MS)) ?? [];
  return {
    asked: joinTimes(older.asked, from, newer?.asked),
    warmed: joinTimes(older.warmed, from, newer?.warmed),
    computed: [...older.computed.filter(([time]) => time < from), ...computedSince].slice(-COMPUTED_HOURS),
  };
}

/** A TTL is never known exactly. So a result counts as recomputed too early only within this share of its TTL. */
export const SURE_SHARE_OF_TTL = 0.95;
