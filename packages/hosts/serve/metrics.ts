// What one `serve` has counted since it started, and the state of its stage, for Prometheus.

import { Counter, collectDefaultMetrics, Gauge, Registry } from "prom-client";
import type { Host } from "../../runtime/host.ts";
import { METRICS } from "../../runtime/host.ts";
import { MINUTE } from "../../runtime/time.ts";
import { QUEUE_NAMES, TICK_MINUTES } from "../../runtime/topology.ts";
import type { Transport } from "../../runtime/transport.ts";
import { FUNCTIONS, type FunctionName } from "../invoker.ts";
import { DEAD_LETTERS, ERRORS, GAUGE, HEALTHY, prometheusName } from "./metric-names.ts";

/** Another `serve` may run the next ticks, so a value that this one has not measured lately is no longer reported. */
const GAUGE_LASTS = (TICK_MINUTES + 5) * MINUTE;

interface Metrics {
  count: Host["count"];
  countFailure(name: FunctionName): void;
  answer(): Promise<Response>;
}

export function startMetrics({ depthOf }: Transport, isHealthy: () => Promise<boolean>): Metrics {
  const registry = new Registry();
  const registers = [registry];
  collectDefaultMetrics({ register: registry, prefix: "forerunner_" });

  const counters = new Map(
    METRICS.filter((metric) => metric !== GAUGE).map((metric) => [
      metric,
      new Counter({ name: prometheusName(metric), help: `The count ${metric}.`, registers }),
    ]),
  );
  const errors = new Counter({
    name: ERRORS,
    help: "Invocations that threw or ran out of time.",
    labelNames: ["function"],
    registers,
  });
  // A series must be there before it rises, or Prometheus sees no increase.
  for (const name of Object.keys(FUNCTIONS)) errors.inc({ function: name }, 0);

  let measuredAt = -Infinity;
  const overdue = new Gauge({
    name: prometheusName(GAUGE),
    help: "How long the most overdue project has been due.",
    registers,
  });
  const healthy = new Gauge({ name: HEALTHY, help: "1 while /health answers 200.", registers });
  const ofQueues = { labelNames: ["queue"], registers };
  const waiting = new Gauge({ name: "forerunner_messages_waiting", help: "Delayed ones too.", ...ofQueues });
  const deadLetters = new Gauge({ name: DEAD_LETTERS, help: "Messages that failed five times.", ...ofQueues });

  /** While Postgres is away the queues are left out, and not given as empty. */
  async function readQueues(): Promise<void> {
    const depths = await Promise.all(
      QUEUE_NAMES.map((queue) => depthOf(queue).then((depth) => ({ queue, ...depth }))),
    ).catch(() => []);
    waiting.reset();
    deadLetters.reset();
    for (const depth of depths) {
      waiting.set({ queue: depth.queue }, depth.waiting);
      deadLetters.set({ queue: depth.queue }, depth.dead_letters);
    }
  }

  return {
    count(metric, value = 1) {
      if (metric !== GAUGE) return counters.get(metric)?.inc(value);
      overdue.set(value);
      measuredAt = performance.now();
    },
    countFailure: (name) => errors.inc({ function: name }),
    async answer() {
      const [isWell] = await Promise.all([isHealthy(), readQueues()]);
      healthy.set(Number(isWell));
      if (performance.now() - measuredAt > GAUGE_LASTS) overdue.remove();
      return new Response(await registry.metrics(), { headers: { "content-type": registry.contentType } });
    },
  };
}
