// The alarms as a file of Prometheus rules. `serve/prometheus-rules.yml` is written from here by its test.

import type { Trigger } from "../../alarms/alarms.ts";
import { ALARMS, FUNCTION_IMPACTS, QUEUE_IMPACTS, UNFINISHED_PERIODS } from "../../alarms/alarms.ts";
import { capitalized } from "../../presentation/words.ts";
import { FINISHED, type Metric } from "../../runtime/host.ts";
import { periodSeconds, SCHEDULE_NAMES, type ScheduleName } from "../../runtime/topology.ts";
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
  const sum = (metric: Metric): string => increase(prometheusName(metric), trigger.seconds);
  return `${trigger.times} * ${sum(trigger.metric)} > ${sum(trigger.other)}`;
}

/**
 * The series of a dead stage vanish, and `absent` cannot tell while another stage has them. So a stage is known by its
 * series of the last week. When no stage is known at all, the alert has no `job`.
 */
function notRunning(): Rule {
  const lately = `${HEALTHY}[7d]`;
  return {
    name: "NotRunning",
    impact: "No process is healthy, so nothing is scanned or warmed.",
    expression: `(max by (job) (present_over_time(${lately})) unless on (job) ${HEALTHY} == 1) or absent_over_time(${lately})`,
    lasting: "5m",
  };
}

/** One period with no run must hold for the other periods. A window of all of them would fire on every new stage. */
function notFinished(name: ScheduleName): Rule {
  const seconds = periodSeconds(name);
  return {
    name: `${capitalized(name)}NotFinished`,
    impact: FUNCTION_IMPACTS[name],
    expression: `${increase(prometheusName(FINISHED[name]), seconds)} == 0`,
    lasting: `${((UNFINISHED_PERIODS - 1) * seconds) / 60}m`,
  };
}

function rules(): Rule[] {
  // The API never throws. Its failures are those of RequestsFailing.
  const { api: _, ...functions } = FUNCTION_IMPACTS;
  return [
    notRunning(),
    ...SCHEDULE_NAMES.map(notFinished),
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
