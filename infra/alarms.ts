import { ALARMS, type Trigger } from "../packages/alarms/alarms.ts";
import type { Metric } from "../packages/runtime/host.ts";
import { service } from "./options.ts";

export const topic = new aws.sns.Topic("Alarms");

type Condition = Omit<aws.cloudwatch.MetricAlarmArgs, "comparisonOperator" | "evaluationPeriods"> & {
  evaluationPeriods?: number;
};

/** Fires when the value is above the threshold, which is 0 unless given. `impact` is its description. */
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

interface Sum {
  namespace: string;
  metricName: string;
  dimensions: Record<string, $util.Input<string>>;
  statistic: "Sum";
  period: number;
}

export function sumOf(namespace: string, metricName: string, dimensions: Record<string, $util.Input<string>>): Sum {
  return { namespace, metricName, dimensions, statistic: "Sum", period: 300 };
}

export function counted(metric: Metric): Sum {
  return sumOf("Forerunner", metric, { service });
}

/** Fires when `expression`, which is metric math over the named `sums`, is positive for a `period` of that many seconds. */
export function calculated(expression: string, sums: Record<string, Sum>, period: number): Condition {
  const terms = Object.entries(sums).map(([id, { namespace, metricName, dimensions, statistic }]) => ({
    id,
    metric: { namespace, metricName, dimensions, stat: statistic, period },
  }));
  return { metricQueries: [{ id: "excess", expression, returnData: true }, ...terms] };
}

function conditionOf(trigger: Trigger): Condition {
  const { metric } = trigger;
  if (trigger.kind === "any") return { ...counted(metric), period: trigger.seconds };
  if (trigger.kind === "stays over")
    return { ...counted(metric), statistic: "Minimum", period: 3600, threshold: trigger.threshold };
  const weight = trigger.times > 1 ? `${trigger.times} * ` : "";
  const sums = { a: counted(metric), b: counted(trigger.other) };
  return calculated(`${weight}FILL(a, 0) - FILL(b, 0)`, sums, trigger.seconds);
}

for (const { name, impact, trigger } of ALARMS) alarm(name, impact, conditionOf(trigger));
