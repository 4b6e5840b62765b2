// Stages that `forerunner serve` runs, on real PostgreSQL and Redis. Each store is behind a wire that can be cut.
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { listen } from "../../packages/hosts/local/front.ts";
import { BIN, NODE_COMPILE_CACHE } from "./processes.ts";
import { startWire } from "./wire.ts";
import type { World } from "./world.ts";

export async function freePort() {
  const free = await listen(() => new Response());
  await free.close();
  return new URL(free.url).port;
}

export type Served = Awaited<ReturnType<typeof createServed>>;

/** A new, empty stage that reads the world's ClickHouse. The world's clock is set to the real one. */
export async function createServed(world: World, more = {}) {
  world.time = new Date();
  const name = `test_${randomUUID().replaceAll("-", "")}`;
  const admin = new pg.Pool({ connectionString: process.env.TEST_POSTGRES_URL });
  await admin.query(`create database ${name}`);
  const direct = new URL(name, process.env.TEST_POSTGRES_URL).href;
  // Dropping the database may end a connection that is still closing.
  const db = new pg.Pool({ connectionString: direct, max: 1 }).on("error", () => {});
  const wires = {
    postgres: await startWire(direct),
    redis: await startWire(process.env.TEST_REDIS_URL),
    clickhouse: await startWire(world.host.env.CLICKHOUSE_URL),
  };
  const port = await freePort();
  const env = {
    NODE_COMPILE_CACHE,
    FORERUNNER_QUEUE: "postgres",
    FORERUNNER_URL: `http://127.0.0.1:${port}`,
    FORERUNNER_TOKEN: "served-token",
    DATABASE_URL: wires.postgres.url,
    REDIS_URL: wires.redis.url,
    CACHE_PREFIX: name,
    CLICKHOUSE_URL: wires.clickhouse.url,
    QUERY_LOG_TABLE: world.host.env.QUERY_LOG_TABLE,
    ...more,
  };
  const started = [];
  const rows = async (text: string) => (await db.query(text)).rows;

  /** Runs a command from a folder that is not the checkout. */
  async function run(args: string, changes = {}) {
    const child = spawn(process.execPath, [BIN, ...args.split(" ")], { cwd: "/", env: { ...env, ...changes } });
    const [stdout, stderr] = [child.stdout, child.stderr].map(async (stream) => (await stream.toArray()).join(""));
    const [status] = await once(child, "exit");
    return { status, stdout: await stdout, stderr: await stderr };
  }

  async function start(onPort = port) {
    const child = spawn(process.execPath, [BIN, "serve", "--port", onPort], { cwd: "/", env, stdio: [0, "pipe", 2] });
    const [lines, exited] = [[], once(child, "exit")];
    createInterface(child.stdout).on("line", (line) => lines.push(JSON.parse(line)));
    const stop = async (signal = "SIGTERM") => {
      child.kill(signal);
      return (await exited)[0];
    };
    started.push({ stop });
    while (!lines.some(({ message }) => message === "serving")) {
      if (child.exitCode !== null) throw new Error("serve did not start");
      await sleep(20);
    }
    return { lines, stop, exited, stdout: child.stdout, pid: child.pid, url: `http://127.0.0.1:${onPort}` };
  }

  return {
    env,
    wires,
    rows,
    run,
    start,
    json: async (args: string) => JSON.parse((await run(`${args} --json`)).stdout),
    api: (path: string, init = {}) =>
      fetch(env.FORERUNNER_URL + path, {
        headers: { authorization: "Bearer served-token", "content-type": "application/json" },
        ...init,
      }),
    /** Ends the wait of each message that has failed, as some minutes would. */
    hurry: () => rows("update forerunner_queue.job set start_after = now() where state = 'retry'"),
    /** While nothing runs: moves the queues and the next start's clock on, as if this many minutes had passed. */
    async skip(minutes: number) {
      env.FORERUNNER_CLOCK_OFFSET_MS = String(Number(env.FORERUNNER_CLOCK_OFFSET_MS ?? 0) + minutes * 60_000);
      const earlier = (column: string) => `${column} = ${column} - interval '${minutes} minutes'`;
      await rows(`update forerunner_queue.job set ${earlier("start_after")}, ${earlier("started_on")}`);
    },
    /** So that the real half hour brings no tick or pass into a test. */
    unschedule: () => rows("update forerunner_queue.schedule set cron = '0 0 29 2 *'"),
    async [Symbol.asyncDispose]() {
      await Promise.all(started.map(({ stop }) => stop("SIGKILL")));
      await db.end();
      await admin.query(`drop database ${name} with (force)`);
      await admin.end();
    },
  };
}
