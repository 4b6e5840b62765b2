// A whole stage in one process: the deployed handlers, with their queues and schedules in Postgres.

import { once } from "node:events";
import type { PgBoss } from "pg-boss";
import { createApi } from "../../api/app.ts";
import { concurrencyOf } from "../../runtime/concurrency.ts";
import { bearerToken, type Env, httpUrl, readConfig } from "../../runtime/config.ts";
import { ConfigError } from "../../runtime/errors.ts";
import { collectGarbageEarly } from "../../runtime/heap.ts";
import type { Host } from "../../runtime/host.ts";
import { pendingMigrations } from "../../runtime/migrate.ts";
import { connectPostgres } from "../../runtime/postgres.ts";
import { failureOf, poolByLock } from "../../runtime/stores/pg.ts";
import { SECOND } from "../../runtime/time.ts";
import { WARM_TIMEOUT } from "../../warming/application/warm.ts";
import { FUNCTIONS, invoker } from "../invoker.ts";
import { followClock } from "./clock-changes.ts";
import { healthCheck } from "./health.ts";
import { hasEveryQueue, hasPostgresQueues, NOT_MIGRATED, startJobQueue } from "./job-queue.ts";
import { type Address, listenOn } from "./listen.ts";
import { startMetrics } from "./metrics.ts";
import { logger, printEvents } from "./output.ts";
import { postgresTransport } from "./transport.ts";
import { startWorkers } from "./workers.ts";

const CONNECTIONS_PER_LOCK = 8;
/** A warm or a scan that is in flight ends within this. A longer read of the log is given up. */
const TIME_TO_STOP = WARM_TIMEOUT + 15 * SECOND;
/** How soon the job of a process that was killed is noticed, once its time is up. */
const SUPERVISE_SECONDS = 10;
/** While Postgres is away, every worker fails each second. */
const QUEUE_ERRORS_EVERY = 10 * SECOND;

function checkStage(env: Env): void {
  if (!hasPostgresQueues(env))
    throw new ConfigError(
      "FORERUNNER_QUEUE: must be postgres, for `serve` and for every command of its stage. See docs/serve.md",
    );
  readConfig(env, { FORERUNNER_TOKEN: bearerToken, FORERUNNER_URL: httpUrl });
}

/** A Lambda checks its variables when it is first invoked, which here could be an hour after the start. */
function checkHandlers(host: Host): void {
  for (const create of Object.values(FUNCTIONS)) create(host);
}

function queueErrorLogger(log: Host["log"]): (error: unknown) => void {
  let loggedAt = -Infinity;
  return (error) => {
    if (performance.now() - loggedAt < QUEUE_ERRORS_EVERY) return;
    loggedAt = performance.now();
    log("error", "the queues could not be reached, and are tried again", { error: failureOf(error).message });
  };
}

/** Runs until `stopping` aborts, and then lets the work under way finish or hand on. */
export async function serve({ env, now, sleep }: Host, address: Address, stopping: AbortSignal): Promise<void> {
  checkStage(env);
  collectGarbageEarly();
  const concurrency = concurrencyOf(env);
  poolByLock(CONNECTIONS_PER_LOCK);

  const started = Promise.withResolvers<PgBoss>();
  const transport = postgresTransport(env, () => started.promise, printEvents);
  const isHealthy = healthCheck(env);
  const metrics = startMetrics(transport, isHealthy);
  const host: Host = { env, now, sleep, log: logger(now), count: metrics.count, transport };
  checkHandlers(host);
  if ((await pendingMigrations(connectPostgres(env))).length) throw new ConfigError(NOT_MIGRATED);

  const api = createApi(host).get("/metrics", metrics.answer);
  const server = await listenOn(address, async (request) => {
    if (new URL(request.url).pathname !== "/health") return api.fetch(request);
    return new Response(null, { status: !stopping.aborted && (await isHealthy()) ? 200 : 503 });
  });

  const supervising = { superviseIntervalSeconds: SUPERVISE_SECONDS, monitorIntervalSeconds: SUPERVISE_SECONDS };
  const logQueueError = queueErrorLogger(host.log);
  const boss = await startJobQueue(env, { supervise: true, schedule: true, ...supervising }, logQueueError);
  if (!(await hasEveryQueue(boss))) throw new ConfigError(NOT_MIGRATED);
  void followClock(host, boss, stopping, logQueueError);
  started.resolve(boss);
  await startWorkers({ host, boss, invoke: invoker(host, stopping), onFailure: metrics.countFailure }, concurrency);
  host.log("info", "serving", { ...address });

  if (!stopping.aborted) await once(stopping, "abort");
  host.log("info", "stopping");
  // The API answers until the end, since an agent may be posting a result, and its connections must stay open for that.
  await boss.stop({ graceful: true, timeout: TIME_TO_STOP, close: false }).catch(logQueueError);
  await Promise.race([once(server.close(), "close"), sleep(5 * SECOND)]);
  host.log("info", "stopped");
}
