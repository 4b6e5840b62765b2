// The whole system in one process: the deployed handlers and the vendors' SDKs, against embedded engines.

import { randomBytes, randomUUID } from "node:crypto";
import { join } from "node:path";
import { createApi } from "../../api/app.ts";
import type { Env } from "../../runtime/config.ts";
import { attemptAll } from "../../runtime/errors.ts";
import type { Host } from "../../runtime/host.ts";
import { migrate } from "../../runtime/migrate.ts";
import { connectPostgres, type Postgres } from "../../runtime/postgres.ts";
import { hasRedis } from "../../runtime/redis.ts";
import { NEON_PROXY } from "../../runtime/stores/neon.ts";
import { DEFAULT_CONCURRENCY, QUEUE_NAMES, QUEUES } from "../../runtime/topology.ts";
import { type Invoke, invoker } from "../invoker.ts";
import { BUS_NAME, busFront, type DeliveredEvent } from "./bus.ts";
import { clickHouseFront } from "./clickhouse-front.ts";
import { createTables, dropTables, insertLog } from "./clickhouse-tables.ts";
import { type Front, listen } from "./front.ts";
import { pollOnce } from "./functions.ts";
import { embeddedPostgres, type PostgresEngine, postgresFront } from "./postgres.ts";
import { behindAccessKey, type Queues, queuePath, REGION, startQueues } from "./queues.ts";
import { embeddedRedis, type RedisEngine, redisFront } from "./redis.ts";
import {
  restoreApiPort,
  restoreClickHouse,
  restoreQueues,
  restoreRedis,
  saveApiPort,
  saveClickHouse,
  saveQueues,
  saveRedis,
} from "./snapshots.ts";

export type Service = "clickhouse" | "postgres" | "redis" | "sqs" | "eventbridge" | "api";

interface StackOptions extends Host {
  /** Where state persists. Without it the stack is thrown away. */
  dir?: string;
  /** The embedded ClickHouse's database. Stacks in one process share the engine, so each needs its own. */
  database?: string;
  /** False if the caller creates that database and its tables. The engine then boots only when it is first used. */
  createsTables?: boolean;
  /** Servers to put behind the fronts, in place of the embedded engines. */
  engines?: { postgres?: PostgresEngine; redis?: RedisEngine };
  /** Sits between each client and its service, where a network would. */
  edge?(service: Service, request: Request, front: Front): ReturnType<Front>;
  onEvent?(event: DeliveredEvent): void;
}

export interface Stack {
  /** Its `env` is all that a command needs to find this stack. */
  host: Host;
  db: Postgres;
  queues: Queues;
  invoke: Invoke;
  /** The embedded ClickHouse's tables, unless CLICKHOUSE_URL was given. */
  embedded: { database: string; queryLog: string } | undefined;
  /** Has the queues' functions take messages from now on. A failed message returns after a second. */
  startPolling(): void;
  /**
   * Writes what has changed to `dir`. With `all` it writes everything, since a direct load is not noticed as a change.
   * A save that fails is tried again at the next call.
   */
  save(all?: boolean): Promise<void>;
  /** Lets the invocations under way finish, and starts no more. A sender finishes only its requests in flight. */
  stopPolling(): Promise<void>;
  close(): Promise<void>;
}

/** A connection that `options.env` already names is used in place of its embedded engine. */
export async function startStack(options: StackOptions): Promise<Stack> {
  const { dir, database = "forerunner", createsTables = true, edge = (_, request, front) => front(request) } = options;
  const env: Env = { ...options.env };
  const host: Host = { env, now: options.now, sleep: options.sleep, log: options.log, count: options.count };
  const secret = (): string => randomBytes(16).toString("hex");
  const closers: (() => unknown)[] = [];
  const savers = new Map<Service, (dir: string) => Promise<void>>();
  const changed = new Set<Service>();
  const embedded = env.CLICKHOUSE_URL ? undefined : { database, queryLog: env.QUERY_LOG_TABLE ?? "system.query_log" };

  async function serve(service: Service, front: Front, port = 0): Promise<string> {
    const { url, close } = await listen((request) => edge(service, request, front), { port });
    closers.unshift(close);
    return url;
  }

  /** A folder's API keeps its port from one start to the next, since an agent may still hold a `result_url` with it. */
  async function serveApi(): Promise<string> {
    const { fetch } = createApi(host);
    const port = dir ? await restoreApiPort(dir) : 0;
    const url = await serve("api", fetch, port).catch((error) => {
      if (error.code !== "EADDRINUSE") throw error;
      host.log("warn", "the API's last port is in use, so it has a new one, and an earlier result_url will not work", {
        port,
      });
      return serve("api", fetch);
    });
    if (dir) await saveApiPort(dir, Number(new URL(url).port));
    return url;
  }

  async function saveOne(service: Service, to: string): Promise<void> {
    // Cleared first, so that a write during the save marks it again.
    changed.delete(service);
    try {
      await savers.get(service)?.(to);
    } catch (error) {
      changed.add(service);
      throw error;
    }
  }

  async function startClickHouse(queryLog: string): Promise<void> {
    if (dir) await restoreClickHouse(dir);
    if (createsTables) {
      await createTables(database, queryLog);
      closers.push(() => dropTables(database, queryLog));
    }
    savers.set("clickhouse", saveClickHouse);
    const password = secret();
    const url = await serve(
      "clickhouse",
      clickHouseFront(password, database, {
        onWrite: () => changed.add("clickhouse"),
        async onTagged({ sql, comment, ms }) {
          const row = { id: randomUUID(), time: host.now().getTime(), comment, ms, untagged: { query: sql } };
          await insertLog(database, queryLog, [[row]]);
          changed.add("clickhouse");
        },
      }),
    );
    env.CLICKHOUSE_URL = `${url.replace("//", `//forerunner:${password}@`)}/${database}`;
  }

  async function startPostgres(): Promise<void> {
    const engine = options.engines?.postgres ?? (await embeddedPostgres(dir && join(dir, "postgres")));
    closers.push(() => engine.close());
    const password = secret();
    const url = await serve("postgres", postgresFront(engine, password));
    env.DATABASE_URL = `${url.replace("http://", `postgres://forerunner:${password}@`)}/forerunner?${NEON_PROXY.name}=${NEON_PROXY.value}`;
    // The embedded engine runs one statement at a time, so any may wait for an import.
    env.FORERUNNER_DATABASE_SECONDS = "600";
  }

  async function startRedis(): Promise<void> {
    const engine = options.engines?.redis ?? (await embeddedRedis());
    closers.push(() => engine.close());
    if (dir) await restoreRedis(dir, engine);
    savers.set("redis", (to) => saveRedis(to, engine));
    env.UPSTASH_REDIS_REST_TOKEN = secret();
    env.UPSTASH_REDIS_REST_URL = await serve(
      "redis",
      redisFront(engine, env.UPSTASH_REDIS_REST_TOKEN, () => changed.add("redis")),
    );
  }

  async function startAws(): Promise<Queues> {
    const queues = await startQueues();
    closers.push(() => queues.close());
    if (dir) await restoreQueues(dir, queues);
    savers.set("sqs", (to) => saveQueues(to, queues));
    const accessKey = secret();
    const sqs = await serve("sqs", behindAccessKey(accessKey, queues.front));
    Object.assign(env, {
      AWS_REGION: REGION,
      AWS_ACCESS_KEY_ID: accessKey,
      AWS_SECRET_ACCESS_KEY: secret(),
      AWS_ENDPOINT_URL_SQS: sqs,
      AWS_ENDPOINT_URL_EVENTBRIDGE: await serve(
        "eventbridge",
        behindAccessKey(
          accessKey,
          busFront((event) => options.onEvent?.(event)),
        ),
      ),
      EVENT_BUS_NAME: BUS_NAME,
    });
    for (const name of QUEUE_NAMES) {
      env[QUEUES[name].url] = sqs + queuePath(name);
      env[QUEUES[name].deadLetterUrl] = sqs + queuePath(`${name}-dlq`);
    }
    return queues;
  }

  const [, queues] = await Promise.all([
    embedded && startClickHouse(embedded.queryLog),
    startAws(),
    env.DATABASE_URL || startPostgres(),
    hasRedis(env) || startRedis(),
  ]);
  const db = connectPostgres(env);
  await migrate(db);
  env.FORERUNNER_TOKEN ||= secret();
  env.FORERUNNER_URL = await serveApi();

  const stopping = new AbortController();
  const invoke = invoker(host, stopping.signal);
  let pollers: Promise<void>[] = [];
  return {
    host,
    db,
    queues,
    invoke,
    embedded,
    startPolling() {
      pollers = QUEUE_NAMES.flatMap((queue) =>
        Array.from({ length: DEFAULT_CONCURRENCY }, async () => {
          while (!stopping.signal.aborted)
            await pollOnce({ host, queues, invoke }, queue, { waitSeconds: 1, retrySeconds: 1 });
        }),
      );
    },
    async save(all) {
      if (!dir) return;
      // Nothing tells us when the queues change.
      const due = [...savers.keys()].filter((service) => all || service === "sqs" || changed.has(service));
      await attemptAll(...due.map((service) => () => saveOne(service, dir)));
    },
    async stopPolling() {
      stopping.abort();
      await Promise.all(pollers);
    },
    async close() {
      for (const close of closers) await close();
    },
  };
}
