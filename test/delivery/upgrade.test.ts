// What each earlier format stored: a `local` folder, its database's rows, and the answers that it gave from them.
// Version 1 was made by commit 5e199d3. Version 2 was made by 433a405, and killed with a warm pass half sent.
// Version 3 is a database that f972e66 made: it had stored "no cache", with a scan at 202 and a pass half sent.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { zstdDecompressSync } from "node:zlib";
import sql, { raw } from "sql-template-tag";
import { afterAll, beforeEach, expect, test } from "vitest";
import * as z from "zod";
import { connectClickHouse } from "../../packages/runtime/clickhouse.ts";
import { MIGRATIONS, migrate } from "../../packages/runtime/migrate.ts";
import { connectPostgres } from "../../packages/runtime/postgres.ts";
import { DAY, HOUR, MINUTE } from "../../packages/runtime/time.ts";
import { readSettings } from "../../packages/settings/store.ts";
import { readDailyRuns } from "../../packages/suggestions/evidence/daily-runs.ts";
import { postHogProfile } from "../../packages/warming/application/posthog.ts";
import { readLives } from "../../packages/warming/forecast/ttl/lives.ts";
import { readPayoff } from "../../packages/warming/payoff/payoff.ts";
import { readPasses } from "../../packages/warming/payoff/totals.ts";
import { withUserNames } from "../../packages/warming/settings.ts";
import v3 from "../fixtures/database-v3.json" with { type: "json" };
import v1 from "../fixtures/local-v1.json" with { type: "json" };
import v2 from "../fixtures/local-v2.json" with { type: "json" };
import { startApplication } from "../support/application.ts";
import { startLocal } from "../support/cli.ts";
import { until } from "../support/processes.ts";
import { scratchDir } from "../support/scratch.ts";
import { useWorld } from "../support/use-world.ts";

const world = await useWorld();
const application = await startApplication(world);
afterAll(application.close);
beforeEach(() => void application.reset());
const NOW = "2026-03-16T12:11:00Z";

async function restoreDatabase(tables: Record<string, object[]>) {
  await world.db.run(sql`drop schema public cascade`);
  await world.db.run(sql`create schema public`);
  await world.db.run(sql`create table forerunner_migrations (name text primary key)`);
  const applied = tables.forerunner_migrations.map(({ name }) => name).sort();
  await world.db.run(raw(`do $old$ begin ${applied.map((name) => MIGRATIONS[name]).join("")} end $old$`));
  for (const [table, rows] of Object.entries(tables)) {
    await world.db.run(sql`insert into ${raw(table)} overriding system value
      select * from json_populate_recordset(null::${raw(table)}, ${JSON.stringify(rows)})`);
  }
  await migrate(world.db);
  world.time = new Date(NOW);
}

function restoreFolder(version: string) {
  const dir = scratchDir();
  const input = zstdDecompressSync(readFileSync(`test/fixtures/local-${version}.tar.zst`));
  execFileSync("tar", ["-x", "-C", dir], { input });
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
  expect(withUserNames(await readSettings(db))).toMatchObject(v1.settings);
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

test("a local folder of the first format opens whole", async () => {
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
  const lives = await readLives(world.db, postHogProfile(), await readSettings(world.db));
  expect(lives.entries.map(({ life_seconds }) => life_seconds)).toEqual([300, 3600, 86_400, 21_600]);
});
