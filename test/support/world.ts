// A local stack whose clock, network and queue deliveries are the test's to control.

import { randomUUID } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import sql from "sql-template-tag";
import { type FunctionName, invoker } from "../../packages/hosts/invoker.ts";
import type { DeliveredEvent } from "../../packages/hosts/local/bus.ts";
import { execute } from "../../packages/hosts/local/clickhouse-engine.ts";
import {
  createTables,
  type EventRow,
  insertEvents,
  insertLog,
  type LogRow,
} from "../../packages/hosts/local/clickhouse-tables.ts";
import type { Front } from "../../packages/hosts/local/front.ts";
import { pollOnce } from "../../packages/hosts/local/functions.ts";
import type { PostgresEngine } from "../../packages/hosts/local/postgres.ts";
import { LOCAL_QUEUES } from "../../packages/hosts/local/queues.ts";
import { embeddedRedis } from "../../packages/hosts/local/redis.ts";
import { type Service, startStack } from "../../packages/hosts/local/stack.ts";
import type { Host } from "../../packages/runtime/host.ts";
import { DAY, HOUR, MINUTE, plus, SECOND } from "../../packages/runtime/time.ts";
import type { QueueName } from "../../packages/runtime/topology.ts";
import { readSettings } from "../../packages/settings/store.ts";
import { readTickDecisions } from "../../packages/suggestions/planning/decisions.ts";
import { scheduledTick } from "../../packages/suggestions/planning/planner.ts";
import { readStanding } from "../../packages/suggestions/planning/standing.ts";
import { readObservation, storeObservation } from "../../packages/warming/forecast/ttl/observation.ts";
import { connectQueryLog } from "../../packages/warming/ingest/query-log.ts";
import { openReader } from "../../packages/warming/ingest/reader.ts";
import { START, startClock } from "./clock.ts";
import { databaseHelpers, emptyTables, startPostgres } from "./database.ts";
import { serverRedis } from "./servers.ts";

export interface Call {
  service: Service;
  url: URL;
  body: string;
  /** Lets the call through, with another body or URL if given. */
  pass(changed?: { body?: string; url?: URL }): Promise<Response>;
}

/** Answers a call in the service's place, or gives undefined to leave it alone. */
export type Fault = (call: Call) => Response | undefined | Promise<Response | undefined>;

/** Under 500, so that no SDK spends real time on retries. */
export const outage = () => Response.json({ message: "injected outage" }, { status: 400 });

/** One that no second try would fix. */
const clickHouseOutage = () => new Response("Code: 159. DB::Exception: injected. (TIMEOUT_EXCEEDED)", { status: 500 });

/** An answer whose connection breaks. */
export function droppedConnection() {
  const body = new ReadableStream({
    start: (controller) => controller.enqueue(Buffer.from("{")),
    pull: (controller) => setTimeout(5).then(() => controller.error(new Error("injected: connection dropped"))),
  });
  return new Response(body, { headers: { "content-length": "100" } });
}

/** A request's settings win over its user's. */
function withUserProfile(address: URL | string, profile: string) {
  const url = new URL(address);
  for (const [name, value] of new URLSearchParams(profile))
    if (!url.searchParams.has(name)) url.searchParams.set(name, value);
  return url;
}

export type World = Awaited<ReturnType<typeof startWorld>>;

export async function startWorld({
  postgres,
  database = `test_${randomUUID().replaceAll("-", "")}`,
}: {
  postgres?: PostgresEngine;
  database?: string;
} = {}) {
  const redis = await (process.env.TEST_REDIS_URL ? serverRedis(process.env.TEST_REDIS_URL) : embeddedRedis());
  const fresh = () => ({
    time: START,
    fault: undefined as Fault | undefined,
    isClickHouseDown: false,
    /** Each sleep moves the clock on at once. The clock itself stands still during a call to the API, and would not. */
    skipsWaits: false,
    /** Each call that reached the edge. With `summary`, what ClickHouse says that it read. */
    calls: [] as { service: Service; body: string; summary?: { read_rows: string; read_bytes: string } }[],
    /** The ClickHouse user's own settings, as URL parameters. */
    userProfile: "",
    /** Rows of the query log that go in, all at once, before ClickHouse is next used. */
    unflushed: [] as LogRow[],
    published: [] as DeliveredEvent[],
    logs: [] as string[],
    metrics: {} as Record<string, number>,
    /** Messages that wait out their SQS delay on this world's clock. */
    delayed: [] as { due: Date; seconds: number; body: string }[],
  });
  const state = fresh();
  const clock = startClock(state);

  /** ClickHouse's tables are made when a test first uses them, so that the other tests spend no time on them. */
  let tables: Promise<void> | undefined;
  async function withTables<Result>(work: () => Result | Promise<Result>) {
    tables ??= createTables(database, "query_log");
    const rows = state.unflushed.splice(0);
    if (rows.length) tables = tables.then(() => insertLog(database, "query_log", [rows]));
    await tables;
    return work();
  }
  async function dropTables() {
    if (tables) await withTables(() => execute(`DROP DATABASE ${database}`));
    tables = undefined;
  }

  async function edge(service: Service, request: Request, front: Front) {
    const body = await request.text();
    const record: (typeof state.calls)[number] = { service, body: body.slice(0, 30_000) };
    state.calls.push(record);
    const pass: Call["pass"] = async (changed = {}) => {
      let text = changed.body ?? body;
      if (service === "sqs" && text.includes("DelaySeconds")) {
        const batch = JSON.parse(text);
        const entries: { Id: string; DelaySeconds: number; MessageBody: string }[] = batch.Entries;
        for (const entry of entries.filter(({ DelaySeconds }) => DelaySeconds > 0)) {
          state.delayed.push({
            due: plus(state.time, entry.DelaySeconds * SECOND),
            seconds: entry.DelaySeconds,
            body: entry.MessageBody,
          });
          // Into the real queue too, for the SDK's checksum, but never to be seen there.
          entry.DelaySeconds = 900;
        }
        text = JSON.stringify(batch);
      }
      const answer = await front(
        new Request(
          service === "clickhouse"
            ? withUserProfile(changed.url ?? request.url, state.userProfile)
            : (changed.url ?? request.url),
          {
            method: request.method,
            headers: request.headers,
            body: text || null,
          },
        ),
      );
      record.summary = JSON.parse(answer.headers.get("x-clickhouse-summary") ?? "null");
      return answer;
    };
    const answer = async () => (await state.fault?.({ service, url: new URL(request.url), body, pass })) ?? pass();
    if (service !== "clickhouse") return answer();
    return state.isClickHouseDown ? clickHouseOutage() : withTables(answer);
  }

  const stack = await startStack({
    env: { QUERY_LOG_TABLE: `${database}.query_log` },
    database,
    createsTables: false,
    engines: { redis, postgres: postgres ?? (await startPostgres()) },
    edge: (...call) => clock.standStill(() => edge(...call)),
    now: () => state.time,
    async sleep(ms, signal) {
      if (state.skipsWaits) state.time = plus(state.time, ms);
      else await clock.sleep(ms, signal);
    },
    onEvent: (event) => state.published.push(event),
    log: (...line) => state.logs.push(JSON.stringify(line)),
    count(metric, value = 1) {
      state.metrics[metric] = (state.metrics[metric] ?? 0) + value;
    },
  });
  const { db, queues } = stack;

  const world = Object.assign(state, databaseHelpers(db, state), {
    stack,
    clock,
    redis,
    database,
    host: stack.host as Host,
    invoke: stack.invoke,
    /** From now on the functions run with these variables changed. */
    configure(env: Record<string, string | undefined>) {
      world.host = { ...stack.host, env: { ...stack.host.env, ...env } };
      world.invoke = invoker(world.host);
    },
    async reset() {
      Object.assign(state, fresh());
      clock.reset();
      world.configure({});
      await emptyTables(db);
      await redis.command("FLUSHDB");
      for (const queue of LOCAL_QUEUES) await queues.call("PurgeQueue", queue);
      await dropTables();
      state.calls.length = 0;
    },
    /** Variables for a command whose clock is to start at this world's time. */
    commandEnv: (): Record<string, string | undefined> => ({
      ...world.host.env,
      FORERUNNER_CLOCK_OFFSET_MS: String(Number(state.time) - Date.now()),
    }),
    clickhouse: (statement: string) => withTables(async () => (await execute(statement, { database })).text().trim()),
    addEvents: (...rows: EventRow[][]) => withTables(() => insertEvents(database, rows)),
    /** `count` events spread over the last `days` dates. */
    activity: (id: string, count: number, days: number, name = "event") =>
      Array.from({ length: count }, (_, n): EventRow => [id, world.ago((n % days) * DAY), name]),
    async addActive(...ids: string[]) {
      await world.addProjects(...ids);
      await world.addEvents(...ids.map((id) => world.activity(id, 120, 4)));
    },
    addLog: (...rows: LogRow[][]) => withTables(() => insertLog(database, "query_log", rows)),
    /** `count` requests for a query, an hour ago unless `at` is given. */
    runs: (
      project: unknown,
      query: object,
      count: number,
      { at = world.ago(HOUR), ms = 0, ...tags }: { at?: number; ms?: number; [tag: string]: unknown } = {},
    ) =>
      Array.from(
        { length: count },
        (): LogRow => ({
          id: randomUUID(),
          time: at,
          comment: JSON.stringify({ team_id: project, query, ...tags }),
          ms,
        }),
      ),
    fire: (name: FunctionName) => world.invoke(name, { time: state.time.toISOString() }),
    /** One delivery. Gives whether there was a message. */
    deliver: (queue: QueueName) => pollOnce({ ...world, queues }, queue, { waitSeconds: 0, retrySeconds: 0 }),
    /** Delivers until the queues are empty, `concurrency` at a time. Warm messages come once their delay has passed. */
    async drain(names: QueueName[] = ["check", "scan", "warm"], concurrency = 1) {
      for (let delivered = 1; delivered; ) {
        const due = state.delayed.filter((message) => message.due <= state.time);
        state.delayed = state.delayed.filter((message) => !due.includes(message));
        for (const { body } of due) await queues.call("SendMessage", "warm", { MessageBody: body });
        const counts = await Promise.all(
          names.flatMap((queue) => Array.from({ length: concurrency }, () => world.deliver(queue))),
        );
        delivered = counts.reduce((sum, count) => sum + count);
      }
    },
    /** Moves the clock to `time`, delivering each warm message when it comes due. */
    async runUntil(time: number, concurrency = 1) {
      for (let next = 0; next <= time; next = Math.min(...state.delayed.map(({ due }) => Number(due)))) {
        state.time = new Date(Math.max(next, Number(state.time)));
        await world.drain(["warm"], concurrency);
      }
      state.time = new Date(Math.max(time, Number(state.time)));
    },
    /** Gives a way to put the present selection back after a reset, with what it stored of the cache. */
    async keepSelection() {
      const keys = (await redis.command("KEYS", "*")) as string[];
      const values = await Array.fromAsync(keys, (key) => redis.command("GET", key));
      const observation = await readObservation(db);
      return async () => {
        for (const [index, key] of keys.entries()) await redis.command("SET", key, values[index]);
        await storeObservation(db, observation);
      };
    },
    reader: async (env = {}) => openReader(connectQueryLog({ ...world.host.env, ...env }), db, await readSettings(db)),
    decisions: (time = state.time) => readTickDecisions(db, scheduledTick(time).id),
    /** The next scheduled tick, up to the scan queue unless `names` goes on. Gives "id decision" for each project. */
    async tick(names: QueueName[] = ["check"], concurrency = 1) {
      const known = await world.rows(sql`select from ticks where id = ${scheduledTick(state.time).id}`);
      if (known.length) world.advance(30 * MINUTE);
      await world.fire("planner");
      await world.drain(names, concurrency);
      return (await world.decisions()).map(({ id, decision }) => `${id} ${decision}`);
    },
    held: async (queue: (typeof LOCAL_QUEUES)[number]) => (await queues.held(queue)).length,
    redrive: (queue: QueueName) =>
      queues.call("StartMessageMoveTask", queue, { SourceArn: `arn:aws:sqs:us-east-1:000000000000:${queue}-dlq` }),
    standing: async (id: string) =>
      (await readStanding(db, id, await readSettings(db), state.time)) ?? Promise.reject(new Error(`no ${id}`)),
    /** Makes a service fail until the fault is changed. */
    cut(service: Service, matching = "") {
      state.fault = (call) => (call.service === service && call.body.includes(matching) ? outage() : undefined);
    },
    /** The statements sent to ClickHouse that hold this text. */
    reads: (text = "") => state.calls.filter((call) => call.service === "clickhouse" && call.body.includes(text)),
    /** The names of the statements that read the query log. One with no name is "other". */
    logReads: (): string[] =>
      world.reads("merge(").map(({ body }) => /forerunner: ([\w ]+) \*/.exec(body)?.[1] ?? "other"),
    async api(method: string, path: string, body?: unknown, token = stack.host.env.FORERUNNER_TOKEN) {
      const response = await fetch(stack.host.env.FORERUNNER_URL + path, {
        method,
        headers: { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) },
        body: typeof body === "string" ? body : JSON.stringify(body),
      });
      return { status: response.status, body: JSON.parse((await response.text()) || "null") };
    },
    async close() {
      clock.close();
      await stack.close();
      await dropTables();
    },
  });
  return world;
}
