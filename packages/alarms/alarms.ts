// What an operator is told of, and when. CloudWatch's alarms and the rules for Prometheus are both made from here.

import type { Metric } from "../runtime/host.ts";
import { periodSeconds, type QueueName } from "../runtime/topology.ts";
import { USUAL_CAUSES } from "../warming/payoff/missed.ts";

export type Trigger =
  /** The metric was counted at least once in a period of `seconds`. */
  | { kind: "any"; metric: Metric; seconds: number }
  /** In a period of `seconds`, the metric's sum multiplied by `times` was more than the sum of `other`. */
  | { kind: "outweighs"; metric: Metric; times: number; other: Metric; seconds: number }
  /** The metric stayed above `threshold` for a whole hour. */
  | { kind: "stays over"; metric: Metric; threshold: number };

export interface Alarm {
  name: string;
  /** The description that the operator gets. */
  impact: string;
  trigger: Trigger;
}

function any(metric: Metric, seconds = 300): Trigger {
  return { kind: "any", metric, seconds };
}

function outweighs(metric: Metric, other: Metric, { times = 1, seconds = 3600 } = {}): Trigger {
  return { kind: "outweighs", metric, times, other, seconds };
}

const API_IMPACT = "The API is failing, so the application cannot show suggestions or ask for warms.";

export const ALARMS: Alarm[] = [
  {
    name: "GuardTrips",
    impact:
      "Most activity checks would read more than ACTIVITY_GUARD_ROWS rows and give up, so quiet projects are being scanned.",
    trigger: outweighs("GuardTrips", "ActivityReads", { times: 2 }),
  },
  {
    name: "ScansFailing",
    impact: "Most scans fail, so suggestions are going stale.",
    // The period is one tick. In a longer one, the successes just before an outage would hide its first failures.
    trigger: outweighs("ScansFailed", "ScansCompleted", { seconds: periodSeconds("planner") }),
  },
  {
    name: "MessagesFailing",
    impact:
      "A check, a scan or a warm message has failed three times, so Postgres, ClickHouse or the agent is probably down.",
    trigger: any("MessagesFailedRepeatedly"),
  },
  {
    name: "ScanBacklog",
    impact: "Scans cannot keep up: a project has been due for one for over a day, so suggestions are going stale.",
    trigger: { kind: "stays over", metric: "HoursOverdue", threshold: 24 },
  },
  {
    name: "WarmingFailing",
    impact: "Most warms fail, so users wait for cold queries.",
    trigger: outweighs("ShapesFailed", "ShapesSucceeded"),
  },
  {
    name: "WarmsDropped",
    impact:
      "Warming runs out of time, and drops over a tenth as many warms as it makes, so users wait for cold queries.",
    trigger: outweighs("WarmsDropped", "ShapesSucceeded", { times: 10 }),
  },
  {
    name: "WarmsThrottled",
    impact: "The application throttles most warms, so users wait for cold queries.",
    trigger: outweighs("WarmsThrottled", "ShapesSucceeded"),
  },
  {
    name: "SelectionFailed",
    impact:
      "The query log could not be read; warming goes on from the requests that were read earlier, for a day at most.",
    trigger: any("SelectionFailures"),
  },
  {
    name: "WarmsMissed",
    impact: `Users still wait for results that were warmed. ${USUAL_CAUSES}`,
    trigger: any("WarmsMissed", 3600),
  },
  {
    name: "CacheFailing",
    impact: "Redis is failing. Warming goes on, but must select the queries to warm again each hour.",
    trigger: any("CacheFailures"),
  },
  {
    name: "WarmTokenRejected",
    impact: "The application rejects WARM_TOKEN, so nothing is warmed.",
    trigger: any("WarmTokenRejected"),
  },
  { name: "RequestsFailing", impact: API_IMPACT, trigger: any("RequestsFailed") },
];

/** Each queue has an alarm on its dead letters. */
export const QUEUE_IMPACTS: Record<QueueName, string> = {
  check: "Activity checks are failing, so those projects are neither scanned nor skipped.",
  scan: "Scans could not be run, so those projects keep their old suggestions.",
  warm: "Warm messages are failing, so those projects' queries stay cold.",
};

/** Each schedule has an alarm for when none of its runs has finished in this many of its periods. */
export const UNFINISHED_PERIODS = 3;

/** Each function has an alarm on its errors, and on AWS one on its throttles. */
export const FUNCTION_IMPACTS = {
  planner: "The planner of scans failed, so no new project is being scanned.",
  checker: QUEUE_IMPACTS.check,
  scanner: QUEUE_IMPACTS.scan,
  selector: "The selection of queries to warm is not being refreshed.",
  warmPlanner: "The hourly warming pass did not start, so users wait for cold queries.",
  warmer: QUEUE_IMPACTS.warm,
  api: API_IMPACT,
};
