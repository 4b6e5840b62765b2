// packages/runtime/schema.sql is what the migrations add up to. To write it again: npm run test:stores -- schema --update
import { execFileSync } from "node:child_process";
import { expect, onTestFinished, test } from "vitest";
import { migrate } from "../../packages/runtime/migrate.ts";
import { connectPostgres } from "../../packages/runtime/postgres.ts";
import { closeConnections } from "../../packages/runtime/stores/connections.ts";

const HEAD =
  "-- For reading only: the tables after all of the migrations. test/stores/schema.test.ts writes this file.\n\n";

test("schema.sql shows the tables as the migrations leave them", async () => {
  const server = process.env.TEST_POSTGRES_URL;
  execFileSync("psql", [server, "-c", "create database whole_schema"]);
  const url = `${new URL("whole_schema", server)}?sslmode=disable`;
  onTestFinished(closeConnections);
  await migrate(connectPostgres({ DATABASE_URL: url }));

  const dump = execFileSync("pg_dump", ["--schema-only", "--no-owner", "--no-privileges", url], { encoding: "utf8" });
  // Comments, settings and psql's commands differ between versions of pg_dump.
  const lines = dump.split("\n").filter((line) => !/^(--|SET |SELECT pg_catalog|\\)/.test(line));
  const schema = lines
    .join("\n")
    .replaceAll("public.", "")
    .replaceAll(/\n{3,}/g, "\n\n")
    .trim();
  await expect(`${HEAD}${schema}\n`).toMatchFileSnapshot("../../packages/runtime/schema.sql");
});
