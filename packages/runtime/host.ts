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
  | "WarmsDropped"
  | "WarmsThrottled"
  | "WarmTokenRejected";

/** What the surroundings supply: Lambda, the local stack or the command line. */
export interface Host {
  env: Env;
  now(): Date;
  log(level: "info" | "warn" | "error", message: string, fields?: Record<string, unknown>): void;
  count(metric: Metric, value?: number): void;
}
