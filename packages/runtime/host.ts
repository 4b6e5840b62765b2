import { setTimeout } from "node:timers/promises";
import type { Env } from "./config.ts";
import type { ScheduleName } from "./topology.ts";
import type { Transport } from "./transport.ts";

export const METRICS = [
  "ActivityReads",
  "GuardTrips",
  "ChecksForwarded",
  "ChecksSkipped",
  "SkipsTooFewEvents",
  "SkipsTooFewDays",
  "SkipsUnchanged",
  "ChecksFailed",
  "HoursOverdue",
  "ScansCompleted",
  "ScansFailed",
  "ScanCostDollars",
  "MessagesFailed",
  "MessagesFailedRepeatedly",
  "RequestsFailed",
  "SelectionScans",
  "SelectionFailures",
  "CacheFailures",
  "ShapesSucceeded",
  "ShapesFailed",
  "WarmSeconds",
  "WarmSecondsSpared",
  "WarmSecondsMissed",
  "WarmsMissed",
  "WarmsDropped",
  "WarmsThrottled",
  "WarmTokenRejected",
  "PlannerFinished",
  "SelectorFinished",
  "WarmPlannerFinished",
] as const;
export type Metric = (typeof METRICS)[number];

/** Counted when a scheduled run ends well, also one that finds its work switched off. */
export const FINISHED: Record<ScheduleName, Metric> = {
  planner: "PlannerFinished",
  selector: "SelectorFinished",
  warmPlanner: "WarmPlannerFinished",
};

/** What the surroundings supply: Lambda, `serve`, the local stack or the command line. */
export interface Host {
  env: Env;
  now(): Date;
  /** Waits by the clock of `now`. It ends early, with no error, once `signal` aborts. */
  sleep(ms: number, signal?: AbortSignal): Promise<void>;
  log(level: "info" | "warn" | "error", message: string, fields?: Record<string, unknown>): void;
  count(metric: Metric, value?: number): void;
  /** Without this, messages go through SQS and events through EventBridge. */
  transport?: Transport;
}

/** `Host.sleep` for a clock that runs at the real pace. */
export function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  return setTimeout(ms, undefined, { signal }).catch(() => {});
}
