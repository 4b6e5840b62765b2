// An ordinary PostgreSQL or Redis that stops working without closing its connections.
import { spawn, spawnSync } from "node:child_process";
import sql from "sql-template-tag";
import { afterEach, expect, onTestFinished, test } from "vitest";
import * as z from "zod";
import { serviceProbes } from "../../packages/doctor/services.ts";
import { connectPostgres } from "../../packages/runtime/postgres.ts";
import { connectRedis } from "../../packages/runtime/redis.ts";
import { closeConnections } from "../../packages/runtime/stores/connections.ts";
import { until } from "../support/processes.ts";
import { range } from "../support/random.ts";
import { scratchDir } from "../support/scratch.ts";
import { freePort } from "../support/served.ts";
import { isStatement, startWire } from "../support/wire.ts";

const QUICK = { timeout: 10_000 };
afterEach(closeConnections);

test(
  "a Postgres that takes logins and answers no statement fails each call, and is used again once it is back",
  QUICK,
  async () => {
    using wire = await startWire(process.env.TEST_POSTGRES_URL);
    const db = connectPostgres({ DATABASE_URL: wire.url, FORERUNNER_DATABASE_SECONDS: "0.5" });
    const read = () => db.rows(z.any(), sql`select 1 as n`).catch((error) => error.message);
    wire.goesSilentAt = isStatement;
    // More calls than the pool has connections.
    expect(await Promise.all(range(5).map(read))).toEqual(range(5).map(() => "Postgres: no answer in time"));
    wire.goesSilentAt = () => false;
    await expect.poll(read, { timeout: 5000 }).toEqual([{ n: 1 }]);
  },
);

/** A Redis of its own, which `follow` turns into a replica. */
async function startPrimary() {
  const port = await freePort();
  const server = spawn("redis-server", ["--bind", "127.0.0.1", "--port", port], { cwd: scratchDir(), stdio: "ignore" });
  onTestFinished(() => void server.kill("SIGKILL"));
  const cli = (...command: string[]) => spawnSync("redis-cli", ["-p", port, ...command], { encoding: "utf8" }).stdout;
  await until(() => cli("PING").includes("PONG"));
  return {
    url: `redis://127.0.0.1:${port}`,
    cli,
    follow: (other: string) => cli("REPLICAOF", "127.0.0.1", new URL(other).port),
  };
}

test("after Redis has failed over, writes that the old primary refuses go to the new one", QUICK, async () => {
  const [old, promoted] = [await startPrimary(), await startPrimary()];
  using wire = await startWire(old.url);
  const redis = connectRedis({ REDIS_URL: wire.url });
  await redis.set("before", "1", 60);
  old.follow(promoted.url);
  wire.leadsTo = promoted.url;
  await Promise.all(range(20).map((n) => redis.set(`after ${n}`, "1", 60)));
  expect(promoted.cli("DBSIZE").trim()).toBe("20");
});

test("doctor's probe fails on a Redis that is only a replica", QUICK, async () => {
  const [replica, primary] = [await startPrimary(), await startPrimary()];
  replica.follow(primary.url);
  const [probe] = serviceProbes({ env: { REDIS_URL: replica.url } });
  await expect(probe.run()).rejects.toThrow("Redis: READONLY You can't write against a read only replica");
});
