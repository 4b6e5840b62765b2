import { DAY, floorTo, plus } from "../runtime/time.ts";

/** How many days of a stage's own scans and passes are shown. */
export const PAST_DAYS = 30;

/** Today is the last of them. */
export function startOfPastDays(now: Date): Date {
  return plus(floorTo(now, DAY), -(PAST_DAYS - 1) * DAY);
}
