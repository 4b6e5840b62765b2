import { Logger } from "@aws-lambda-powertools/logger";
import { injectLambdaContext } from "@aws-lambda-powertools/logger/middleware";
import { Metrics, MetricUnit } from "@aws-lambda-powertools/metrics";
import middy from "@middy/core";
import type { Context } from "aws-lambda";
import { stageEnv } from "./config.ts";
import { messageOf, OverLimitError } from "./errors.ts";
import type { Handler } from "./handlers.ts";
import { collectGarbageEarly } from "./heap.ts";
import { type Host, sleep } from "./host.ts";
import { closeConnections } from "./stores/connections.ts";

/** A Lambda entry. `create` checks the configuration and makes the clients, on the first invocation. */
export function lambda(create: (host: Host) => Handler): (event: unknown, context: Context) => Promise<unknown> {
  collectGarbageEarly();
  const logger = new Logger();
  const metrics = new Metrics({ namespace: "Forerunner" });
  const flush = (): void => void (metrics.hasStoredMetrics() && metrics.publishStoredMetrics());
  let handler: Handler | undefined;

  // Stopping early leaves time to write the log line and the metrics.
  return middy<unknown, unknown>({ timeoutEarlyInMillis: 500 })
    .use(injectLambdaContext(logger, { logEvent: false }))
    .after(flush)
    .onError(({ error }) => {
      logger.error("invocation failed", { error: messageOf(error) });
      flush();
    })
    .handler(async (event, context) => {
      handler ??= create({
        env: stageEnv(),
        now: () => new Date(),
        sleep,
        log: (level, message, fields = {}) => logger[level](message, fields),
        count: (metric, value = 1) => void metrics.addMetric(metric, MetricUnit.Count, value),
      });
      try {
        return await handler(event, context);
      } catch (error) {
        // Lambda repeats a scheduled run that throws. This one waits for the next period, and does not count as finished.
        if (!(error instanceof OverLimitError)) throw error;
        return logger.error("invocation failed", { error: messageOf(error) });
      } finally {
        await closeConnections();
      }
    });
}
