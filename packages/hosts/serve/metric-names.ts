import type { Metric } from "../../runtime/host.ts";

/** The one metric that is a gauge. All others are counters. */
export const GAUGE: Metric = "HoursOverdue";

export const ERRORS = "forerunner_invocation_errors_total";
export const DEAD_LETTERS = "forerunner_dead_letters";
export const HEALTHY = "forerunner_healthy";

/** `ScansFailed` becomes `forerunner_scans_failed_total`. */
export function prometheusName(metric: Metric): string {
  return `forerunner${metric.replace(/[A-Z]/g, "_$&").toLowerCase()}${metric === GAUGE ? "" : "_total"}`;
}
