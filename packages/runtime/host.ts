import { setTimeout } from "node:timers/promises";
import type { Env } from "./config.ts";

export type Metric =
  | "ActivityReads"
  | "GuardTrips"
  | "ChecksForwarded"
  | "ChecksSkipped"
  | "ChecksFailed"
  | "HoursOverdue"
  | "ScansCompleted"
  | "ScansFailed"
  | "MessagesFailed"
  | "RequestsFailed"
  | "SelectionScans"
  | "SelectionFailures"
  | "CacheFailures"
  | "ShapesSucceeded"
  | "ShapesFailed"
  | "WarmsMissed"
  | "WarmsDropped"
  | "WarmsThrottled"
  | "WarmTokenRejected";

/** What the surroundings supply: Lambda, the local stack or the command line. */
export interface Host {
  env: Env;
  now(): Date;
  /** Waits by the clock of `now`. It ends early, with no error, once `signal` aborts. */
  sleep(ms: number, signal?: AbortSignal): Promise<void>;
  log(level: "info" | "warn" | "error", message: string, fields?: Record<string, unknown>): void;
  count(metric: Metric, value?: number): void;
}

/** `Host.sleep` for a clock that runs at the real pace. */
export function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  return setTimeout(ms, undefined, { signal }).catch(() => {});
}
