// One suite over both kinds of store. Debian's PostgreSQL and Redis stand behind Neon's and Upstash's protocols, or are
// spoken to with nothing between.
import { spawn, spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import pg from "pg";
import sql from "sql-template-tag";
import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import * as z from "zod";
import { examine } from "../../packages/doctor/examine.ts";
import { serviceProbes } from "../../packages/doctor/services.ts";
import { migrate } from "../../packages/runtime/migrate.ts";
import { connectPostgres } from "../../packages/runtime/postgres.ts";
import { connectRedis } from "../../packages/runtime/redis.ts";
import { closeConnections } from "../../packages/runtime/stores/connections.ts";
import { DAY, HOUR, MINUTE } from "../../packages/runtime/time.ts";
import { changeSettings } from "../../packages/settings/store.ts";
import { upsertProjects } from "../../packages/suggestions/projects/upsert.ts";
import { readSuggestions } from "../../packages/suggestions/scanning/suggestions.ts";
import { noteDeletion, unerasedDeletions } from "../../packages/warming/ingest/deleted.ts";
import { readPasses } from "../../packages/warming/payoff/totals.ts";
import { HOURLY, startApplication } from "../support/application.ts";
import { until } from "../support/processes.ts";
import { range } from "../support/random.ts";
import { scratchDir } from "../support/scratch.ts";
import { freePort } from "../support/served.ts";
import { useWorld } from "../support/use-world.ts";

const world = await useWorld();
const application = await startApplication(world);
const admin = new pg.Pool({ connectionString: process.env.TEST_POSTGRES_URL });
const name = `direct_${randomUUID().replaceAll("-", "")}`;
await admin.query(`create database ${name}`);
afterAll(() => Promise.all([application.close(), closeConnections(), admin.end()]));

const NO_UPSTASH = { UPSTASH_REDIS_REST_URL: undefined, UPSTASH_REDIS_REST_TOKEN: undefined };
const DIRECT = {
  ...NO_UPSTASH,
  DATABASE_URL: `${new URL(name, process.env.TEST_POSTGRES_URL)}?sslmode=disable`,
  REDIS_URL: `${process.env.TEST_REDIS_URL}/15`,
};
const anyRow = z.record(z.string(), z.any());

describe.each([
  ["Neon and Upstash", {}],
  ["pg and redis", DIRECT],
])("through %s", (_, stores) => {
  async function connect(more = {}) {
    world.configure({ ...application.env, ...stores, ...more });
    const db = connectPostgres(world.host.env);
    await migrate(db);
    return db;
  }

  test("a tick, a scan, a selection and a pass run, and doctor passes", async () => {
    const db = await connect();
    application.reset();
    const settings = await changeSettings(db, { ...HOURLY, enabled: true, eligibility_tier: 4 });
    await upsertProjects(
      db,
      ["busy", "quiet"].map((id, place) => ({ place, project: { id, ai_approved: true } })),
      "index",
      world.time,
    );
    await world.addEvents(world.activity("busy", 500, 9));
    await world.addLog(world.runs("busy", { kind: "WebQ", text: "é'\"\\😀" }, 3, { at: world.ago(2 * HOUR), ms: 900 }));

    await world.fire("planner");
    await world.drain(["check", "scan"]);
    await world.fire("selector");
    world.advance(5 * MINUTE);
    await world.fire("warmPlanner");
    await world.drain(["warm"]);

    const statuses = await Array.fromAsync(
      ["busy", "quiet"],
      async (id) => (await readSuggestions(db, id, settings, world.time)).status,
    );
    expect(statuses).toEqual([expect.stringMatching(/fresh|empty/), "low_activity"]);
    expect([await readPasses(db, world.time, { limit: 1 }), world.metrics.SelectionScans]).toMatchObject([
      [{ warmed: 1 }],
      1,
    ]);
    expect(application.warms[0].query.text).toBe("é'\"\\😀");
    const throughFronts = world.calls.some(({ service }) => service === "postgres" || service === "redis");
    expect(throughFronts).toBe(stores !== DIRECT);
    expect((await examine(world.host, () => {})).filter(({ status }) => status === "fail")).toEqual([]);
  });

  test("values keep their types, and a transaction that fails leaves nothing", async () => {
    const db = await connect();
    const given = { at: world.time, texts: ["a,b", '"', null], json: { a: [1.5] } };
    expect(
      await db.rows(
        anyRow,
        sql`select ${given.at}::timestamptz as at, ${given.texts}::text[] as texts, ${JSON.stringify(given.json)}::jsonb as json, 7 as int, 8::bigint as big`,
      ),
    ).toEqual([{ ...given, int: 7, big: "8" }]);
    const lease = sql`insert into deletions (project_id, deleted_at) values ('undone', now())`;
    await expect(db.inTurn(anyRow, lease, sql`select 1 / 0`)).rejects.toMatchObject({ code: "22012" });
    expect(await db.rows(anyRow, sql`select from deletions where project_id = 'undone'`)).toEqual([]);
  });

  test("transactions take turns, and one that stalls is given up in time", async () => {
    const db = await connect();
    await db.run(sql`create table counter as select 0 as n`);
    await Promise.all(range(20).map(() => db.inTurn(anyRow, sql`insert into counter select max(n) + 1 from counter`)));
    expect(
      await db.inTurn(anyRow, sql`with gone as (delete from counter returning n) select max(n) from gone`),
    ).toEqual([{ max: 20 }]);
    await db.run(sql`drop table counter`);
    const hasty = connectPostgres({ ...world.host.env, FORERUNNER_DATABASE_SECONDS: "0.2" });
    await expect(hasty.inTurn(anyRow, sql`select pg_sleep(5)`)).rejects.toThrow(/no answer in time|statement timeout/);
    expect(await db.inTurn(anyRow, sql`select 1 as n`)).toEqual([{ n: 1 }]);
  });

  test("Redis keeps text as it is, and a refusal quotes no value", async () => {
    await connect();
    const redis = connectRedis(world.host.env);
    await redis.set("kept", '{"a": "😀"}', 60);
    expect([await redis.get("kept"), await redis.get("none"), await redis.exists(["kept", "none"])]).toEqual([
      '{"a": "😀"}',
      null,
      1,
    ]);
    await redis.expire("kept", 0);
    expect(await redis.exists(["kept"])).toBe(0);
    await expect(redis.set("kept", "tenant's query", -1)).rejects.toThrow(
      /^Redis: ERR invalid expire time(?!.*tenant)/,
    );
  });

  test("a stage that does not warm needs no Redis, also to erase a project", async () => {
    const db = await connect({ ...NO_UPSTASH, REDIS_URL: undefined });
    await changeSettings(db, { WEB_ANALYTICS_WARMING_ENABLED: false });
    await noteDeletion(db, "gone", new Date(world.ago(DAY)));
    for (const name of ["planner", "selector", "warmPlanner"] as const) await world.fire(name);
    const redisFinding = async () =>
      (await examine(world.host, () => {})).find(({ check }) => check === "Redis").status;
    expect([await unerasedDeletions(db, world.time), await redisFinding()]).toEqual([[], "ok"]);
    await changeSettings(db, { WEB_ANALYTICS_WARMING_ENABLED: true });
    expect(await redisFinding()).toBe("fail");
  });
});

const connections = async () => (await admin.query(`select from pg_stat_activity where datname = '${name}'`)).rowCount;

test("a process holds two connections however many clients it has, and none between invocations", async () => {
  await Promise.all(range(30).map(() => connectPostgres(DIRECT).run(sql`select pg_sleep(0.01)`)));
  await expect.poll(connections, { timeout: 10_000 }).toBe(2);
  await closeConnections();
  await expect.poll(connections, { timeout: 10_000 }).toBe(0);
});

test("after the servers have cut every connection, the next statement and command go through", async () => {
  const [db, redis] = [connectPostgres(DIRECT), connectRedis(DIRECT)];
  await Promise.all([db.run(sql`select`), redis.set("kept", "1", 60)]);
  await admin.query(`select pg_terminate_backend(pid) from pg_stat_activity where datname = '${name}'`);
  const id = /^id=(\d+) .* db=15 /m.exec(await world.redis.command("CLIENT", "LIST"))[1];
  await world.redis.command("CLIENT", "KILL", "ID", id);
  expect([await db.rows(anyRow, sql`select 1 as n`), await redis.get("kept")]).toEqual([[{ n: 1 }], "1"]);
});

test("a wrong password is named, and not repeated", async () => {
  const wrong = (url: string) => url.replace(/:[^:@]*@/, ":hunter2@");
  const failures = await Promise.allSettled([
    connectPostgres({ DATABASE_URL: wrong(DIRECT.DATABASE_URL) }).run(sql`select`),
    connectRedis({ REDIS_URL: wrong(DIRECT.REDIS_URL) }).get("a"),
  ]);
  expect(failures.map(({ reason }) => reason.message)).toEqual([
    expect.stringMatching(/^Postgres: password authentication failed(?!.*hunter2)/),
    expect.stringMatching(/^Redis: WRONGPASS(?!.*hunter2)/),
  ]);
});

test("a DateStyle that is not ISO works, and a role that does not own the database is told so", async () => {
  await admin.query(`create role ${name} login password 'a/b'`);
  await admin.query(`create database ${name}_german`);
  await admin.query(`alter database ${name}_german set datestyle = 'German, DMY'`);
  const url = Object.assign(new URL(`${name}_german`, process.env.TEST_POSTGRES_URL), {
    username: name,
    password: "a%2Fb",
  });
  const db = connectPostgres({ DATABASE_URL: url.href });
  expect(await db.rows(anyRow, sql`select ${world.time}::timestamptz as at`)).toEqual([{ at: world.time }]);
  await expect(migrate(db)).rejects.toThrow(/should own its database/);
});

test.each(["redis://:a/b@127.0.0.1:6379", "redis://user:12/b@127.0.0.1:6379"])(
  "%s is told to percent-encode",
  (REDIS_URL) => {
    expect(() => connectRedis({ REDIS_URL })).toThrow(/percent-encode/);
  },
);

test("Redis in cluster mode works with one shard, and doctor fails on more", async () => {
  const nodes = await Array.fromAsync(range(2), async () => {
    const [port, bus] = [await freePort(), await freePort()];
    const options = ["--bind", "127.0.0.1", "--port", port, "--cluster-port", bus, "--cluster-enabled", "yes"];
    const server = spawn("redis-server", options, { cwd: scratchDir(), stdio: "ignore" });
    onTestFinished(() => void server.kill("SIGKILL"));
    const cli = (...command: string[]) => spawnSync("redis-cli", ["-p", port, ...command], { encoding: "utf8" }).stdout;
    await until(() => cli("PING").includes("PONG"));
    return { port, bus, cli };
  });
  const [first, second] = nodes;
  first.cli("CLUSTER", "ADDSLOTSRANGE", "0", "16383");
  await until(() => first.cli("CLUSTER", "INFO").includes("cluster_state:ok"));
  world.configure({ ...DIRECT, REDIS_URL: `redis://127.0.0.1:${first.port}` });
  const redis = connectRedis(world.host.env);
  for (const key of ["a", "b"]) await redis.set(key, "1", 60);
  expect(await redis.exists(["a", "b", "c"])).toBe(2);
  await redis.delete(["a", "b"]);
  const probe = () => serviceProbes(world.host)[0].run();
  expect([await redis.exists(["a", "b"]), await probe()]).toMatchObject([0, { status: "ok" }]);

  first.cli("CLUSTER", "DELSLOTS", "0");
  second.cli("CLUSTER", "ADDSLOTS", "0");
  first.cli("CLUSTER", "MEET", "127.0.0.1", second.port, second.bus);
  await until(() => first.cli("CLUSTER", "INFO").includes("cluster_size:2"));
  expect(await probe()).toMatchObject({ status: "fail", detail: "it is a cluster of 2 shards" });
});
