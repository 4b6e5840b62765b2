// What each earlier format stored: a `local` folder, its database's rows, and the answers that it gave from them.
// Version 1 was made by commit 5e199d3. Version 2 was made by 433a405, and killed with a warm pass half sent.
// Version 3 is a database that f972e66 made: it had stored "no cache", with a scan at 202 and a pass half sent.
// Version 4 is a database and a Redis of 26b2b9e, whose passes and ten days of holdout were filled with made-up figures.
// serve-v4.sql.zst is a pg_dump of that commit's `serve`, with pg-boss's tables. It was killed in mid-pass, and then given a tick.
import { execFileSync } from "node:child_process";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { zstdDecompressSync } from "node:zlib";
import { createClient } from "@clickhouse/client";
import sql, { raw } from "sql-template-tag";
import { afterAll, beforeEach, expect, test } from "vitest";
import * as z from "zod";
import { connectClickHouse } from "../../packages/runtime/clickhouse.ts";
import { MIGRATIONS } from "../../packages/runtime/migrate.ts";
import { connectPostgres } from "../../packages/runtime/postgres.ts";
import { DAY, HOUR, MINUTE } from "../../packages/runtime/time.ts";
import { readSettings } from "../../packages/settings/store.ts";
import { readDailyRuns } from "../../packages/suggestions/evidence/daily-runs.ts";
import { postHogProfile } from "../../packages/warming/application/posthog.ts";
import { readTtls } from "../../packages/warming/forecast/ttl/ttls.ts";
import { readPayoff } from "../../packages/warming/payoff/payoff.ts";
import { readPasses } from "../../packages/warming/payoff/totals.ts";
import { connectSelecting } from "../../packages/warming/select/make-selection.ts";
import { connectCache, fetchManifest } from "../../packages/warming/select/redis-copy.ts";
import { isFresh } from "../../packages/warming/select/selection.ts";
import { withLongNames } from "../../packages/warming/settings.ts";
import v3 from "../fixtures/database-v3.json" with { type: "json" };
import v4 from "../fixtures/database-v4.json" with { type: "json" };
import v1 from "../fixtures/local-v1.json" with { type: "json" };
import v2 from "../fixtures/local-v2.json" with { type: "json" };
import { startApplication } from "../support/application.ts";
import { forerunner, startLocal } from "../support/cli.ts";
import { until } from "../support/processes.ts";
import { ROLLED_LOG, ROLLED_SELECTION, restoreRollup } from "../support/rollups.ts";
import { scratchDir, scratchFile } from "../support/scratch.ts";
import { createServed } from "../support/served.ts";
import { useWorld } from "../support/use-world.ts";

const world = await useWorld();
const application = await startApplication(world);
afterAll(application.close);
beforeEach(() => void application.reset());
const NOW = "2026-03-16T12:11:00Z";

const run = (...args: string[]) => forerunner(args, world.commandEnv());
const summary = ({ selection }) =>
  selection.map(({ project_id, demand, query }) => `${project_id} ${demand} ${query.kind}`);

/** And migrates it. */
async function restoreDatabase(tables: Record<string, object[]>, now = new Date(NOW)) {
  await world.db.run(sql`drop schema public cascade`);
  await world.db.run(sql`create schema public`);
  await world.db.run(sql`create table forerunner_migrations (name text primary key)`);
  const applied = tables.forerunner_migrations.map(({ name }) => name).sort();
  await world.db.run(raw(`do $old$ begin ${applied.map((name) => MIGRATIONS[name]).join("")} end $old$`));
  for (const [table, rows] of Object.entries(tables)) {
    await world.db.run(sql`insert into ${raw(table)} overriding system value
      select * from json_populate_recordset(null::${raw(table)}, ${JSON.stringify(rows)})`);
  }
  world.time = now;
  expect(await run("migrate")).toMatchObject({ status: 0 });
}

function restoreFolder(version: string) {
  const dir = scratchDir();
  const input = zstdDecompressSync(readFileSync(`test/fixtures/local-${version}.tar.zst`));
  execFileSync("tar", ["-x", "-C", dir], { input });
  // A rollup's rows expire by the real date.
  const tables = join(dir, "clickhouse.json");
  writeFileSync(tables, readFileSync(tables, "utf8").replace("TTL written_at + toIntervalDay(105)", ""));
  return dir;
}

/** `warm_projects` held claims, and is gone. */
async function expectWhole(env, { tables: { forerunner_migrations, warm_projects, ...tables }, suggestions }) {
  const db = connectPostgres(env);
  for (const [table, rows] of Object.entries(tables)) {
    // Each old row, with those of its old columns that remain, in this server's own spelling of times.
    const missing = await db.rows(
      z.unknown(),
      sql`select old from jsonb_array_elements(${JSON.stringify(rows)}::jsonb) old where not exists (
        select from ${raw(table)} t where to_jsonb(jsonb_populate_record(t, old)) = to_jsonb(t))`,
    );
    expect([table, rows.length > 0, missing]).toEqual([table, true, []]);
  }
  for (const [id, answer] of Object.entries(suggestions)) {
    const headers = { authorization: `Bearer ${env.FORERUNNER_TOKEN}` };
    expect(await (await fetch(`${env.FORERUNNER_URL}/projects/${id}/suggestions`, { headers })).json()).toMatchObject(
      answer,
    );
  }
}

async function expectVersion1(env) {
  const db = connectPostgres(env);
  await expectWhole(env, v1);
  expect(withLongNames(await readSettings(db))).toMatchObject(v1.settings);
  expect(await readDailyRuns(db, new Date(NOW), new Date(NOW))).toMatchObject([
    { completed: 5, skipped: 3, priced: 0 },
  ]);
  expect(await db.rows(z.unknown(), sql`select outcome from warm_variants order by 1`)).toEqual(
    ["failed", "warmed", "warmed"].map((outcome) => ({ outcome })),
  );
}

const asJson = (value: unknown) => JSON.parse(JSON.stringify(value));

test("a database of the first format opens whole, and goes on", async () => {
  await restoreDatabase(v1.tables);
  await expectVersion1(world.host.env);
  world.advance(DAY);
  expect(await world.tick()).toEqual(["2 low_activity"]);
});

test("a local folder of the first format opens whole, and its rollup and log count each request once", async () => {
  const local = await startLocal(restoreFolder("v1"), ["--now", NOW, "--no-schedule"]);
  await expectVersion1(local.env);
  const clickhouse = connectClickHouse(local.env);
  const [events] = await clickhouse.rows(z.object({ all: z.string() }), {
    sql: "SELECT concat(toString(count()), '\t', toString(sum(cityHash64(*)))) AS all FROM events",
    seconds: 10,
  });
  expect(events.all).toBe(v1.events);
  expect((await local.run("selection", "--refresh", "--json")).json().selection).toEqual(v1.selection);
});

test("a database of the second format opens whole, and its half-sent pass goes on, keeping the waits that were asked for", async () => {
  await restoreDatabase(v2.tables);
  await expectWhole(world.host.env, v2);
  expect(asJson(await readPasses(world.db, world.time, { limit: 10 }))).toMatchObject(v2.passes);
  expect(asJson(await readPayoff(world.db, 7, world.time))).toMatchObject(v2.payoff);
  expect((await readSettings(world.db)).FRESH_SECONDS).toBe(1800);

  // Project 3 was asked to wait for two minutes, and project 4 for a day.
  world.configure(application.env);
  const [{ id }] = v2.passes;
  await world.stack.queues.call("SendMessage", "warm", { MessageBody: JSON.stringify({ pass_id: id, seat: 0 }) });
  await world.runUntil(world.ago(-30 * MINUTE));
  expect(application.requests.map(({ project }) => project)).toEqual(["8", "3"]);
  const ended = await readPasses(world.db, world.time, { limit: 10 });
  expect(ended[0]).toMatchObject({ id, shapes: 7, warmed: 5, backed_off: 1, failed: 1, pending: 0 });

  world.configure({});
  world.advance(3 * HOUR);
  // A pass is settled only once the store has been filled.
  await world.fire("selector");
  await world.fire("warmPlanner");
  expect(await readPasses(world.db, world.time, { limit: 10 })).toEqual(ended);
  expect((await readPayoff(world.db, 7, world.time)).total.warms).toBe(
    ended.reduce((sum, pass) => sum + pass.warmed, 0),
  );
});

test("a local folder of the second format opens whole, and its half-sent pass goes on", async () => {
  const local = await startLocal(
    restoreFolder("v2"),
    ["--now", "2026-03-16T12:13:00Z", "--no-schedule"],
    application.env,
  );
  const lastPass = async () => (await local.run("status", "--json")).json().last_pass;
  await until(async () => !(await lastPass()).pending);
  expect(await lastPass()).toMatchObject({ id: v2.passes[0].id, warmed: 5, backed_off: 1, failed: 1 });

  const { warm_passes, warms, warm_variants, ...unchanged } = v2.tables;
  await expectWhole(local.env, { ...v2, tables: unchanged });
  expect((await local.run("settings", "get", "--json")).json().WEB_ANALYTICS_WARMING_FRESH_SECONDS).toBe(1800);
  expect((await local.run("selection", "--json")).json().selection).toEqual(v2.selection);
});

test("a database of the third format opens whole, its pass and its scan go on, and its 'no cache' stops nothing", async () => {
  await restoreDatabase(v3.tables);
  const { warm_passes, ...unchanged } = v3.tables;
  await expectWhole(world.host.env, { tables: unchanged, suggestions: {} });
  // Project 4 was deleted while it was asked to wait, as project 3 still is.
  const [{ waits }] = await world.rows(sql`select pauses -> 'waits' as waits from warm_passes order by seq desc`);
  expect(waits.map(([project]) => project)).toEqual(["3"]);

  const [{ id, credential }] = v3.tables.requests;
  expect((await world.api("POST", `/scans/${id}/result`, { items: [] }, credential)).status).toBe(200);

  world.configure(application.env);
  await world.stack.queues.call("SendMessage", "warm", { MessageBody: '{"standby": true}' });
  await world.runUntil(world.ago(-30 * MINUTE));
  expect(application.requests.map(({ project }) => project)).toEqual(["3"]);

  expect(v3.tables.cache_observation[0].observation.entries.at(-1).shows).toBe(0);
  const ttls = await readTtls(world.db, postHogProfile(), await readSettings(world.db));
  expect(ttls.entries.map(({ life_seconds }) => life_seconds)).toEqual([300, 3600, 86_400, 21_600]);
});

test("a database of the fourth format keeps the payoff that status showed, with its holdout as plain figures", async () => {
  await restoreDatabase(v4.tables);
  const { days, total } = (await run("status", "--json")).json().payoff;
  const { measured, ...rest } = v4.payoff.total;
  expect(total).toMatchObject(rest);
  expect(total.measured).toEqual({
    ...measured,
    waiting_saved_seconds: expect.closeTo(measured.waiting_saved_seconds, 6),
    waiting_saved_interval: measured.waiting_saved_interval.map((seconds) => expect.closeTo(seconds, 6)),
  });
  // One day alone had too few withheld projects for a figure. It now has its share of the week's.
  expect(days).toMatchObject(v4.payoff.days.map(({ measured: _, ...day }) => day));

  expect((await readPayoff(world.db, 30, world.time)).total.holdout).toEqual({ days: 10, project_days: 120 });
  world.advance(8 * DAY);
  expect((await readPayoff(world.db, 7, world.time)).total).toBeNull();
});

// `serve` needs real PostgreSQL and Redis, which tools/with-servers.sh provides.
test.runIf(process.env.TEST_POSTGRES_URL)("serve handles the messages that the fourth format had queued", async () => {
  const SEVEN_MINUTES_AFTER_THE_KILL = Date.parse("2027-01-02T08:16:00Z");
  const FORERUNNER_CLOCK_OFFSET_MS = String(SEVEN_MINUTES_AFTER_THE_KILL - Date.now());
  await using stage = await createServed(world, { ...application.env, FORERUNNER_CLOCK_OFFSET_MS });
  await stage.rows(zstdDecompressSync(readFileSync("test/fixtures/serve-v4.sql.zst")).toString());
  // The queues go by Postgres's clock. Whatever today's date is, each waiting job is due, and none has expired.
  await stage.rows(
    "update forerunner_queue.job set created_on = now(), start_after = now(), keep_until = now() + interval '1 day'",
  );
  const waiting = await stage.rows("select id from forerunner_queue.job where state = 'created' and name !~ 'dlq'");
  expect(waiting).toHaveLength(6);

  expect(await stage.run("migrate")).toMatchObject({ status: 0 });
  await stage.unschedule();
  await stage.start();
  const states = async () => {
    const jobs = await stage.rows("select id, state from forerunner_queue.job");
    return waiting.map(({ id }) => jobs.find((job) => job.id === id)?.state);
  };
  await until(async () => !(await states()).some((state) => state === "created" || state === "active"));
  expect(await states()).toEqual(waiting.map(() => "completed"));

  // A scan, and three checks, which find no events in this ClickHouse.
  expect(
    await stage.rows(`select project_id, status from runs
      where project_id in ('15', '16', '6', '9') and finished_at > '2027-01-02T08:15:00Z' order by project_id`),
  ).toEqual([
    { project_id: "15", status: "skipped" },
    { project_id: "16", status: "skipped" },
    { project_id: "6", status: "completed" },
    { project_id: "9", status: "skipped" },
  ]);
  // Of the pass's 60 warms, 8 had been stored as sent.
  expect(application.requests).toHaveLength(52);
  expect(await (await stage.api("/metrics")).text()).toContain('forerunner_dead_letters{queue="scan"} 1');
});

test("a holdout that was too small for a figure gets none", async () => {
  await restoreDatabase({ ...v4.tables, holdout_days: v4.tables.holdout_days.slice(-2) });
  expect((await readPayoff(world.db, 30, world.time)).total.measured).toBeNull();
});

test("the fourth format's settings that are gone are dropped, and its export still imports", async () => {
  const { WEB_ANALYTICS_WARMING_MEMORY_GB, WEB_ANALYTICS_WARMING_HOLDOUT_SHARE, ...kept } = v4.settings;
  await restoreDatabase(v4.tables);
  expect(await world.rows(sql`select key from settings where key ~ 'MEMORY_GB|HOLDOUT_SHARE'`)).toEqual([]);
  await world.db.run(sql`delete from settings`);
  const { stdout } = await run("settings", "import", await scratchFile("settings.json", JSON.stringify(v4.settings)));
  expect(stdout).toMatch(/MEMORY_GB: ignored.*HOLDOUT_SHARE: ignored/s);
  expect((await run("settings", "get", "--json")).json()).toEqual(kept);
});

test("a selection that the fourth format cached is served by the API, until the selector replaces it with its pieces", async () => {
  await restoreDatabase(v4.tables);
  for (const [key, value] of Object.entries(v4.redis)) await world.redis.command("SET", key, value);
  const served = async () => summary((await world.api("GET", "/warming/selection")).body);
  expect((await served()).sort()).toEqual(ROLLED_SELECTION.toSorted());

  // It has other ids for queries whose dates move, so it must not be fresh even for the log that it was selected from.
  world.configure({ QUERY_LOG_TABLE: undefined });
  expect(
    isFresh(connectSelecting(world.host), await fetchManifest(connectCache(world.host)), await readSettings(world.db)),
  ).toBe(false);

  world.configure({});
  await world.addLog(world.runs(9, { kind: "WebQ" }, 2));
  await world.fire("selector");
  expect(await served()).toEqual(["9 2 WebQ"]);
  expect(await world.redis.command("EXISTS", ...Object.keys(v4.redis))).toBe(1);
});

test.each([
  ["5e199d3", v1],
  ["433a405", v2],
  ["f972e66", v3],
  ["26b2b9e", v4],
] as const)("after migrate, a stage of %s has the demand that only its rollup held", async (commit, { tables }) => {
  await restoreRollup(world.clickhouse, commit, world.host.env);
  await restoreDatabase(tables);
  expect(summary((await run("selection", "--json")).json())).toEqual(ROLLED_SELECTION);
});

test.each([
  ["its rollup", () => restoreRollup(world.clickhouse, "26b2b9e", world.host.env)],
  ["its log", () => world.addLog(ROLLED_LOG)],
])("a stage that was warming still remembers the weeks before its lookback, from %s", async (_, restoreHistory) => {
  await restoreHistory();
  // It had seen hits in the log, and such a stage needs no memory.
  await restoreDatabase({ ...v4.tables, cache_observation: [] }, new Date(Date.parse(NOW) + 54 * DAY));
  await world.fire("selector");
  expect(summary((await run("selection", "--json")).json())).toEqual(ROLLED_SELECTION);
});

test("a local folder of the first format has the demand that only its rollup held", async () => {
  const dir = restoreFolder("v1");
  const { folder, tables } = JSON.parse(readFileSync(join(dir, "clickhouse.json"), "utf8"));
  rmSync(join(dir, folder, `${tables.findIndex(({ name }) => name === "query_log")}.native`));
  const local = await startLocal(dir, ["--now", NOW, "--no-schedule"]);
  expect(local.stderrSoFar()).toContain("DROP TABLE forerunner_demand,");
  const { selection } = (await local.run("selection", "--refresh", "--json")).json();
  expect(selection).toEqual(v1.selection);
});

test("local merges a rollup of version 2, and a log file replaces that demand, also after a restart", async () => {
  const dir = scratchDir();
  async function selectedAtStart(...more: string[]) {
    const local = await startLocal(dir, ["--now", NOW, "--no-schedule", ...more]);
    const selected = summary((await local.run("selection", "--refresh", "--json")).json());
    await local.stop();
    return selected;
  }
  const first = await startLocal(dir, ["--now", NOW, "--no-schedule"]);
  const client = createClient({ url: first.env.CLICKHOUSE_URL });
  await restoreRollup((query) => client.command({ query }), "26b2b9e");
  await client.close();
  await first.stop();
  expect(await selectedAtStart()).toEqual(ROLLED_SELECTION);

  const row = { event_time: "2026-03-15 09:00:00", log_comment: '{"team_id": 9, "query": {"kind": "WebQ"}}' };
  const log = await scratchFile("log.jsonl", `${JSON.stringify(row)}\n`.repeat(2));
  expect(await selectedAtStart("--query-log", log)).toEqual(["9 2 WebQ"]);
  expect(await selectedAtStart()).toEqual(["9 2 WebQ"]);
});
