import { ALARMS, type Trigger } from "../packages/alarms/alarms.ts";
import type { Metric } from "../packages/runtime/host.ts";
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

function conditionOf(trigger: Trigger): Condition {
  const { metric } = trigger;
  if (trigger.kind === "any") return { ...counted(metric), period: trigger.seconds };
  if (trigger.kind === "stays over")
    return { ...counted(metric), statistic: "Minimum", period: 3600, threshold: trigger.threshold };
  const weight = trigger.times > 1 ? `${trigger.times} * ` : "";
  return hourly(`${weight}FILL(a, 0) - FILL(b, 0)`, { a: metric, b: trigger.other });
}

for (const { name, impact, trigger } of ALARMS) alarm(name, impact, conditionOf(trigger));
