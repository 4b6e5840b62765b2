import { stableFraction } from "../../runtime/hash.ts";
import { MAX_DELAY_SECONDS, SCHEDULE_MINUTES } from "../../runtime/topology.ts";

const PASS_SECOND = Number(SCHEDULE_MINUTES.warmPlanner) * 60;

/** When the first scheduled pass after `time` is planned. */
export function passAfter(time: number): number {
  return (Math.floor((time - PASS_SECOND) / 3600) + 1) * 3600 + PASS_SECOND;
}

/** Each project starts this long into a scheduled pass, so that the fleet's results do not all expire together. */
export function startOffset(project: string): number {
  return Math.ceil(stableFraction(`warm:${project}`) * MAX_DELAY_SECONDS);
}
