import sql, { raw } from "sql-template-tag";
import { expect, test } from "vitest";
import { usePostgres } from "../../test/support/use-postgres.ts";
import { readSettings } from "../settings/store.ts";
import { readPasses } from "../warming/payoff/totals.ts";
import { digest } from "./hash.ts";
import { MIGRATIONS, migrate, pendingMigrations } from "./migrate.ts";
import { HOUR } from "./time.ts";

const postgres = await usePostgres();

test("released migrations are never edited", () => {
  expect(
    Object.fromEntries(Object.entries(MIGRATIONS).map(([name, text]) => [name, digest(text)])),
  ).toMatchInlineSnapshot(`
    {
      "001-suggestions": "09b54f1acb7c6c00",
      "002-warming": "0893f857404aab3d",
      "003-warms": "5d483c93289b83d4",
      "004-costs": "1540899e7d44b650",
      "005-sender": "155722ef4a2a33bc",
      "006-observations": "5e0218e48a9362b5",
      "007-rescans": "a618f424978a4ed3",
      "008-calls": "9d40992f8a8a164d",
      "009-missed": "b20535510ad02e12",
      "010-clock": "99a33a0ba86fb2c8",
      "011-second-outcomes": "fea99d2232e73f18",
      "012-demand": "4ec4b2f08ddf789a",
      "013-requested-warms": "4f73491ca26dad99",
    }
  `);
});

test("a database that lacks a later release's column says to migrate", async () => {
  await expect(postgres.db.run(sql`select a_later_column from projects`)).rejects.toThrow(/run `forerunner migrate`/);
});

test("an empty database says to migrate, and two migrations at once apply each step once", {
  tags: "race",
}, async () => {
  await postgres.db.run(sql`drop schema public cascade`);
  await postgres.db.run(sql`create schema public`);
  await expect(readSettings(postgres.db)).rejects.toThrow(/run `forerunner migrate`/);
  await Promise.all([migrate(postgres.db), migrate(postgres.db)]);
  expect(await pendingMigrations(postgres.db)).toEqual([]);
  await postgres.addProjects("kept");
  expect(await migrate(postgres.db)).toEqual([]);
  expect(await postgres.rows(sql`select id from projects`)).toEqual([{ id: "kept" }]);
});

test("passes, outcomes and back-offs of the first format are kept", async () => {
  await postgres.db.run(sql`drop schema public cascade`);
  await postgres.db.run(sql`create schema public`);
  await postgres.db.run(
    sql`create table forerunner_migrations as select unnest(array['001-suggestions', '002-warming']) as name`,
  );
  await postgres.db.run(raw(`do $old$ begin ${MIGRATIONS["001-suggestions"]} ${MIGRATIONS["002-warming"]} end $old$`));
  await postgres.db.run(
    sql`insert into warm_passes (id, started_at, ends_at, shapes, warmed, failed) values ('old', ${postgres.time}, ${postgres.time}, 9, 5, 1)`,
  );
  await postgres.db.run(
    sql`insert into warm_projects values ('7', 'old', null, ${postgres.time}, ${JSON.stringify({ shape: "failed" })}, ${JSON.stringify({ shape: { failures: 3, until: postgres.ago(-4 * HOUR) } })})`,
  );

  expect(await migrate(postgres.db)).toEqual(Object.keys(MIGRATIONS).slice(2));
  expect(await readPasses(postgres.db, postgres.time, { limit: 2 })).toMatchObject([
    { id: "old", warmed: 5, failed: 1, dropped: 3 },
  ]);
  expect(await postgres.rows(sql`select outcome, failures from warm_variants`)).toEqual([
    { outcome: "failed", failures: 3 },
  ]);
});
