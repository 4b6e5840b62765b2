// The rollups that earlier releases made of one small log, in test/fixtures/rollups. Each was dumped from that release's
// `local`, after `migrate --rollup` and `selection --refresh`, with DAYS=2 and the clock at ROLLED_AT.

import { readFileSync } from "node:fs";
import type { LogRow } from "../../packages/hosts/local/clickhouse-tables.ts";
import { literal } from "../../packages/runtime/clickhouse-sql.ts";
import type { Env } from "../../packages/runtime/config.ts";
import { configuredLog } from "../../packages/warming/ingest/configured-log.ts";

export const ROLLED_AT = "2026-03-16T12:11:00Z";
/** By the commit that made each. "moved" is the first one's, after 26b2b9e had moved it into version 2. */
export type Rollup = "5e199d3" | "moved" | "433a405" | "f972e66" | "26b2b9e";

const fixture = (name: string) => JSON.parse(readFileSync(`test/fixtures/rollups/${name}.json`, "utf8"));

export const ROLLED_LOG: LogRow[] = fixture("log");

/** What every release selected from that log, as "project demand kind". */
export const ROLLED_SELECTION = [
  "1 8 WebOverviewQuery",
  "2 5 WebOverviewQuery",
  "1 3 WebStatsTableQuery",
  "3 2 WebStatsTableQuery",
];

/** Creates the table. Its rows of the default log's scope become those of the log that `env` names. */
export async function restoreRollup(run: (statement: string) => Promise<unknown>, name: Rollup, env: Env = {}) {
  const { create, rows } = fixture(name);
  const [table] = /forerunner_demand\w*/.exec(create);
  const lines = rows.map((row: unknown[]) => JSON.stringify(row)).join("\n");
  const scoped = lines.replaceAll(configuredLog({}).scope, configuredLog(env).scope);
  await run(create.replace("CREATE TABLE", "CREATE TABLE IF NOT EXISTS"));
  await run(`INSERT INTO ${table} (* EXCEPT written_at) SELECT * FROM format(JSONCompactEachRow, ${literal(scoped)})`);
  return table;
}
