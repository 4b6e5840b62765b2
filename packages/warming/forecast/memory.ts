// Where hits are not logged, good warming hides the requests that the forecast learns from. With a lookback of two weeks
// it would forget a daily visitor whom it has kept warm, and warming would wear off. So it then remembers for longer.

import type { WarmingSettings } from "../settings.ts";

export const MEMORY_DAYS = 56;

/** For how many days the selection and the forecast remember requests, once warming has begun. */
export function memoryDays({ DAYS, MIN_CHANCE }: WarmingSettings, hitsSeen: boolean): number {
  return hitsSeen || !MIN_CHANCE ? DAYS : Math.max(DAYS, MEMORY_DAYS);
}
