// The alarms as a file of Prometheus rules. `serve/prometheus-rules.yml` is written from here by its test.

import type { Trigger } from "../alarms/alarms.ts";
import { ALARMS, FUNCTION_IMPACTS, QUEUE_IMPACTS } from "../alarms/alarms.ts";
import type { Metric } from "../runtime/host.ts";
import { capitalized } from "../runtime/words.ts";
import { DEAD_LETTERS, ERRORS, HEALTHY, prometheusName } from "./metric-names.ts";

interface Rule {
  name: string;
  impact: string;
  expression: string;
  /** How long it must hold before it fires. */
  lasting?: string;
}

/** All the processes of one stage are one `job`. */
function increase(series: string, seconds: number): string {
  return `sum by (job) (increase(${series}[${seconds / 60}m]))`;
}

function expressionOf(trigger: Trigger): string {
  const series = prometheusName(trigger.metric);
  if (trigger.kind === "any") return `${increase(series, trigger.seconds)} > 0`;
  if (trigger.kind === "stays over") return `min by (job) (min_over_time(${series}[60m])) > ${trigger.threshold}`;
  const hourly = (metric: Metric): string => increase(prometheusName(metric), 3600);
  return `${trigger.times} * ${hourly(trigger.metric)} > ${hourly(trigger.other)}`;
}

function rules(): Rule[] {
  // The API never throws. Its failures are those of RequestsFailing.
  const { api: _, ...functions } = FUNCTION_IMPACTS;
  return [
    {
      name: "NotRunning",
      impact: "No process is healthy, so nothing is scanned or warmed.",
      expression: `max by (job) (${HEALTHY}) == 0 or absent(${HEALTHY})`,
      lasting: "5m",
    },
    ...ALARMS.map(({ name, impact, trigger }) => ({ name, impact, expression: expressionOf(trigger) })),
    ...Object.entries(QUEUE_IMPACTS).map(([queue, impact]) => ({
      name: `${capitalized(queue)}DeadLetters`,
      impact,
      expression: `max by (job) (${DEAD_LETTERS}{queue="${queue}"}) > 0`,
    })),
    ...Object.entries(functions).map(([name, impact]) => ({
      name: `${capitalized(name)}Errors`,
      impact,
      expression: `${increase(`${ERRORS}{function="${name}"}`, 300)} > 0`,
    })),
  ];
}

export function prometheusRules(): string {
  const lines = rules().flatMap(({ name, impact, expression, lasting }) => [
    `      - alert: ${name}`,
    `        expr: '${expression}'`,
    ...(lasting ? [`        for: ${lasting}`] : []),
    "        annotations:",
    `          summary: ${JSON.stringify(`${impact} See docs/operations.md.`)}`,
  ]);
  const head = ["# Made from packages/alarms/alarms.ts.", "groups:", "  - name: forerunner", "    rules:"];
  return `${[...head, ...lines].join("\n")}\n`;
}
