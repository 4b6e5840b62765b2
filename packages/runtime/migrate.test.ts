import sql from "sql-template-tag";
import { expect, test } from "vitest";
import { useWorld } from "../../test/support/use-world.ts";
import { readSettings } from "../settings/store.ts";
import { digest } from "./hash.ts";
import { MIGRATIONS, migrate, pendingMigrations } from "./migrate.ts";

const world = await useWorld();

test("released migrations are never edited", () => {
  expect(
    Object.fromEntries(Object.entries(MIGRATIONS).map(([name, text]) => [name, digest(text)])),
  ).toMatchInlineSnapshot(`
    {
      "001-suggestions": "09b54f1acb7c6c00",
      "002-warming": "0893f857404aab3d",
    }
  `);
});

test("an empty database says to migrate, and two migrations at once apply each step once", async () => {
  await world.db.run(sql`drop schema public cascade`);
  await world.db.run(sql`create schema public`);
  await expect(readSettings(world.db)).rejects.toThrow(/run `forerunner migrate`/);
  await Promise.all([migrate(world.db), migrate(world.db)]);
  expect(await pendingMigrations(world.db)).toEqual([]);
  await world.addProjects("kept");
  expect(await migrate(world.db)).toEqual([]);
  expect(await world.rows(sql`select id from projects`)).toEqual([{ id: "kept" }]);
});
