// Finds, creates, upgrades and erases from the rollup.
import * as z from "zod";
import { clickHouseUrl, currentDatabase, identifier, literal } from "../../runtime/clickhouse.ts";
import { type Env, readConfig } from "../../runtime/config.ts";
import { ConfigError } from "../../runtime/errors.ts";
import { MAX_LOOKBACK_DAYS } from "../settings.ts";
import { refuseOneOfSeveral } from "./log-tables.ts";
import type { QueryLog } from "./query-log.ts";
import { connectQueryLog, LOG_READ_SETTINGS, MAX_READ_SECONDS } from "./query-log.ts";
import {
  ROLLUP_COLUMNS,
  ROLLUP_KIND,
  ROLLUP_TABLE,
  TEXT_REACH_DAYS,
  VERSION_1_TABLE,
  version1Rows,
} from "./rollup-format.ts";

/** `outdated` is a table of version 1, which is left alone until `migrate --rollup` has moved its counts. */
export type StoredRollup = "usable" | "outdated" | "none";

async function tablesPresent({ clickhouse }: QueryLog): Promise<string[]> {
  const { names } = await clickhouse.one(z.object({ names: z.array(z.string()) }), {
    sql: `SELECT groupArray(name) AS names FROM system.tables WHERE database = currentDatabase() AND name IN ('${VERSION_1_TABLE}', '${ROLLUP_TABLE}')`,
    seconds: 10,
  });
  return names;
}

/** The migration drops the old table last, so the new one is used only once it is whole. */
export async function findRollup(log: QueryLog): Promise<StoredRollup> {
  const tables = log.rollup === "off" ? [] : await tablesPresent(log);
  if (tables.includes(VERSION_1_TABLE)) return "outdated";
  return tables.length ? "usable" : "none";
}

/** The log as CLICKHOUSE_ADMIN_URL's user, if that is set, but always in the database where the functions look for the rollup. */
export async function connectAsAdmin(env: Env): Promise<QueryLog> {
  const log = connectQueryLog(env);
  // A table that was made for one node of several would be missing on the others.
  await refuseOneOfSeveral(log);
  const { CLICKHOUSE_ADMIN_URL } = readConfig(env, { CLICKHOUSE_ADMIN_URL: clickHouseUrl.optional() });
  if (!CLICKHOUSE_ADMIN_URL) return log;
  const url = new URL(CLICKHOUSE_ADMIN_URL);
  url.pathname = await currentDatabase(log.clickhouse);
  url.searchParams.delete("database");
  return connectQueryLog({ ...env, CLICKHOUSE_URL: url.href });
}

/** Creates the table, and moves into it all that version 1 holds. Safe to repeat. */
export async function migrateRollup(log: QueryLog): Promise<void> {
  const { clickhouse, cluster } = log;
  const { engine } = await clickhouse.one(z.object({ engine: z.string() }), {
    sql: "SELECT engine FROM system.databases WHERE name = currentDatabase()",
    seconds: 10,
  });
  // Such a database (ClickHouse Cloud's, for one) replicates tables itself. Elsewhere every node of the cluster,
  // whatever its shard, keeps a replica of the one table, so any node can answer.
  const managed = ["Replicated", "Shared"].includes(engine);
  const onCluster = cluster && !managed ? `ON CLUSTER ${identifier(cluster)}` : "";
  const replicas = onCluster && `('/clickhouse/tables/{database}/${ROLLUP_TABLE}', '{shard}-{replica}')`;
  // A cluster's DDL reports its hosts in the answer's body, so a failure shows only to one who waits for the end.
  const settings = {
    ...LOG_READ_SETTINGS,
    wait_end_of_query: 1,
    distributed_ddl_output_mode: "throw",
    distributed_ddl_task_timeout: "170",
  } as const;
  await clickhouse.run({
    sql: `
      CREATE TABLE IF NOT EXISTS ${ROLLUP_TABLE} ${onCluster} (
        scope LowCardinality(String),
        kind UInt8 COMMENT ${literal(
          Object.entries(ROLLUP_KIND)
            .map(([name, number]) => `${number} ${name}`)
            .join(", "),
        )},
        slice UInt32,
        project_id String,
        variant_id UInt64,
        shape_hash UInt64,
        first UInt32,
        last UInt32,
        requests UInt32,
        slowest_ms UInt32,
        query String CODEC(ZSTD),
        written_at DateTime DEFAULT now()
      )
      ENGINE = ${managed || cluster ? "Replicated" : ""}ReplacingMergeTree${replicas}
      ORDER BY (scope, kind, slice, project_id, variant_id)
      TTL written_at + INTERVAL ${MAX_LOOKBACK_DAYS + TEXT_REACH_DAYS + 1} DAY
      SETTINGS index_granularity = 256`,
    seconds: 180,
    settings,
  });

  if (!(await tablesPresent(log)).includes(VERSION_1_TABLE)) return;
  // The slices' marks go last, so an interrupted move starts again. An hour that is there already is left alone.
  for (const kind of ["!=", "="]) {
    await clickhouse.run({
      sql: `
        INSERT INTO ${ROLLUP_TABLE} (${ROLLUP_COLUMNS}, written_at)
        SELECT ${ROLLUP_COLUMNS}, written_at FROM ${version1Rows()}
        WHERE kind ${kind} ${ROLLUP_KIND.slice} AND (scope, intDiv(slice, 3600)) NOT IN (
          SELECT scope, intDiv(slice, 3600) FROM ${ROLLUP_TABLE} WHERE kind = ${ROLLUP_KIND.slice})`,
      seconds: MAX_READ_SECONDS,
      settings,
    });
  }
  await clickhouse.run({ sql: `DROP TABLE ${VERSION_1_TABLE} ${onCluster}`, seconds: 180, settings });
}

/** Removes every row of these projects, under any scope, and waits until this replica has done so. */
export async function eraseFromRollup(log: QueryLog, projects: string[]): Promise<void> {
  const stored = log.rollup === "on" ? await findRollup(log) : "none";
  if (stored === "outdated")
    throw new ConfigError("Deleted projects cannot be erased from this rollup. Run `forerunner migrate --rollup`.");
  if (stored === "none") return;
  await log.clickhouse.run({
    sql: `ALTER TABLE ${ROLLUP_TABLE} DELETE WHERE project_id IN (${projects.map(literal).join(", ")})`,
    seconds: 300,
    settings: { max_query_size: LOG_READ_SETTINGS.max_query_size, mutations_sync: "1", wait_end_of_query: 1 },
  });
}
