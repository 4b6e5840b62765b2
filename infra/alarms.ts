import type { Metric } from "../packages/runtime/host.ts";
import { USUAL_CAUSES } from "../packages/warming/passes/missed.ts";
import { service } from "./options.ts";

export const topic = new aws.sns.Topic("Alarms");

type Condition = Omit<aws.cloudwatch.MetricAlarmArgs, "comparisonOperator" | "evaluationPeriods">;

/** Fires when the value is above the threshold, which is 0 unless given. `impact` is what the reader is told. */
export function alarm(name: string, impact: string, condition: Condition): void {
  new aws.cloudwatch.MetricAlarm(`${name}Alarm`, {
    alarmDescription: `${impact} See docs/operations.md.`,
    alarmActions: [topic.arn],
    comparisonOperator: "GreaterThanThreshold",
    threshold: 0,
    evaluationPeriods: 1,
    treatMissingData: "notBreaching",
    ...condition,
  });
}

export function sumOf(
  namespace: string,
  metricName: string,
  dimensions: Record<string, $util.Input<string>>,
): Condition {
  return { namespace, metricName, dimensions, statistic: "Sum", period: 300 };
}

function counted(metric: Metric): Condition {
  return sumOf("Forerunner", metric, { service });
}

/** True of an hour in which `expression`, over the sums of the metrics `a` and `b`, is positive. */
function hourly(expression: string, metrics: { a: Metric; b: Metric }): Condition {
  const sums = Object.entries(metrics).map(([id, metricName]) => ({
    id,
    metric: { namespace: "Forerunner", metricName, dimensions: { service }, stat: "Sum", period: 3600 },
  }));
  return { metricQueries: [{ id: "excess", expression, returnData: true }, ...sums] };
}

const A_OVER_B = "FILL(a, 0) - FILL(b, 0)";
alarm(
  "GuardTrips",
  "Most activity reads trip the row guard, so quiet projects are being scanned.",
  hourly("2 * FILL(a, 0) - FILL(b, 0)", { a: "GuardTrips", b: "ActivityReads" }),
);
alarm(
  "ScansFailing",
  "Most scans fail, so suggestions are going stale.",
  hourly(A_OVER_B, { a: "ScansFailed", b: "ScansCompleted" }),
);
alarm("ScanBacklog", "Ticks cannot keep up: a project has been due for over a day, so suggestions are going stale.", {
  ...counted("HoursOverdue"),
  statistic: "Minimum",
  period: 3600,
  threshold: 24,
});
alarm(
  "WarmingFailing",
  "Most warms fail, so users wait for cold queries.",
  hourly(A_OVER_B, { a: "ShapesFailed", b: "ShapesSucceeded" }),
);
alarm(
  "WarmsDropped",
  "Passes run out of time, and over a tenth of their warms are dropped.",
  hourly("10 * FILL(a, 0) - FILL(b, 0)", { a: "WarmsDropped", b: "ShapesSucceeded" }),
);
alarm(
  "WarmsThrottled",
  "The application throttles most warms, so users wait for cold queries.",
  hourly(A_OVER_B, { a: "WarmsThrottled", b: "ShapesSucceeded" }),
);
alarm(
  "SelectionFailed",
  "The query log could not be read; warming uses the old selection for a day at most.",
  counted("SelectionFailures"),
);
alarm("WarmsMissed", `Users still wait for results that were warmed. ${USUAL_CAUSES}`, {
  ...counted("WarmsMissed"),
  period: 3600,
});
alarm("CacheFailing", "Redis is failing, so every warm pass reads the query log.", counted("CacheFailures"));
alarm("WarmTokenRejected", "The application rejects WARM_TOKEN, so nothing is warmed.", counted("WarmTokenRejected"));
alarm("RequestsFailing", "The API is failing, so the application cannot show suggestions.", counted("RequestsFailed"));
