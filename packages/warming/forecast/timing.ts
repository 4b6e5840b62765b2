import { SCHEDULE_MINUTES } from "../../runtime/topology.ts";

/** Seconds from one scheduled pass to the next. The forecast looks this far ahead. */
export const PASS_PERIOD = 3600;

const PASS_SECOND = Number(SCHEDULE_MINUTES.warmPlanner) * 60;

/** When the first scheduled pass after `time` is planned. */
export function passAfter(time: number): number {
  return (Math.floor((time - PASS_SECOND) / PASS_PERIOD) + 1) * PASS_PERIOD + PASS_SECOND;
}
