// What commit 5e199d3 stored: a `local` folder, its database's rows, and the answers that it gave from them.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { zstdDecompressSync } from "node:zlib";
import sql, { raw } from "sql-template-tag";
import { expect, test } from "vitest";
import * as z from "zod";
import { connectClickHouse } from "../packages/runtime/clickhouse.ts";
import { MIGRATIONS, migrate } from "../packages/runtime/migrate.ts";
import { connectPostgres } from "../packages/runtime/postgres.ts";
import { DAY } from "../packages/runtime/time.ts";
import { readSettings } from "../packages/settings/store.ts";
import { readDailyRuns } from "../packages/suggestions/evidence/daily-runs.ts";
import v1 from "./fixtures/local-v1.json" with { type: "json" };
import { scratchDir, startLocal } from "./support/cli.ts";
import { useWorld } from "./support/use-world.ts";

const world = await useWorld();
const NOW = "2026-03-16T12:10:00Z";

async function expectWhole(env) {
  const db = connectPostgres(env);
  const { forerunner_migrations, warm_projects, ...tables } = v1.tables;
  for (const [table, rows] of Object.entries(tables)) {
    // Each old row, with its old columns, in this server's own spelling of times.
    const missing = await db.rows(
      z.unknown(),
      sql`select old from jsonb_array_elements(${JSON.stringify(rows)}::jsonb) old where not exists (
        select from ${raw(table)} t where to_jsonb(jsonb_populate_record(t, old)) = to_jsonb(t))`,
    );
    expect([table, rows.length > 0, missing]).toEqual([table, true, []]);
  }
  for (const [id, answer] of Object.entries(v1.suggestions)) {
    const headers = { authorization: `Bearer ${env.FORERUNNER_TOKEN}` };
    expect(await (await fetch(`${env.FORERUNNER_URL}/projects/${id}/suggestions`, { headers })).json()).toEqual(answer);
  }
  expect(await readSettings(db)).toMatchObject(v1.settings);
  expect(await readDailyRuns(db, new Date(NOW), new Date(NOW))).toMatchObject([
    { completed: 5, skipped: 3, priced: 0 },
  ]);
  expect(await db.rows(z.unknown(), sql`select outcome from warm_variants order by 1`)).toEqual(
    ["failed", "warmed", "warmed"].map((outcome) => ({ outcome })),
  );
}

test("a database of the first format opens whole, and goes on", async () => {
  await world.db.run(sql`drop schema public cascade`);
  await world.db.run(sql`create schema public`);
  await world.db.run(sql`create table forerunner_migrations (name text primary key)`);
  await world.db.run(raw(`do $old$ begin ${MIGRATIONS["001-suggestions"]} ${MIGRATIONS["002-warming"]} end $old$`));
  for (const [table, rows] of Object.entries(v1.tables)) {
    await world.db.run(sql`insert into ${raw(table)} overriding system value
      select * from json_populate_recordset(null::${raw(table)}, ${JSON.stringify(rows)})`);
  }
  await migrate(world.db);
  world.time = new Date(NOW);
  await expectWhole(world.host.env);
  world.advance(DAY);
  expect(await world.tick()).toEqual(["2 low_activity"]);
});

test("a local folder of the first format opens whole", async () => {
  const dir = scratchDir();
  execFileSync("tar", ["-x", "-C", dir], { input: zstdDecompressSync(readFileSync("test/fixtures/local-v1.tar.zst")) });
  const local = await startLocal(dir, ["--now", NOW, "--no-schedule"]);
  await expectWhole(local.env);
  const clickhouse = connectClickHouse(local.env);
  const [events] = await clickhouse.rows(z.object({ all: z.string() }), {
    sql: "SELECT concat(toString(count()), '\\t', toString(sum(cityHash64(*)))) AS all FROM events",
    seconds: 10,
  });
  expect(events.all).toBe(v1.events);
  expect((await local.run("selection", "--refresh", "--json")).json().selection).toEqual(v1.selection);
});
