// The tables behind the log. An upgrade renames it to query_log_0 and so on, and those keep their old columns.

import * as z from "zod";
import { currentDatabase } from "../../runtime/clickhouse.ts";
import { literal } from "../../runtime/clickhouse-sql.ts";
import { ConfigError } from "../../runtime/errors.ts";
import { listClusters, nodesOf, refuseOtherNodes } from "./other-nodes.ts";
import type { QueryLog } from "./query-log.ts";

export interface LogTables {
  /** Every replica's log, with its renamed tables, as SQL. */
  source: string;
  /** If `source` is a subquery: the same with a condition inside it. Before 25.1, only such a condition reaches a cluster's nodes. */
  sourceWhere?(condition: string): string;
  /** PREWHERE spares the comments of most rows, but only MergeTree tables that agree on its columns' types take it. */
  takesPrewhere: boolean;
  hasDurations: boolean;
  /** The column that marks a read of ClickHouse's own query cache. It came in 23.8. */
  hasQueryCacheUsage: boolean;
  /** The column with each query's own settings. */
  hasSettings: boolean;
}

const PREWHERE_COLUMNS = ["type", "is_initial_query", "event_date", "event_time"];
const NEEDED = [...PREWHERE_COLUMNS, "query_kind", "query_id", "log_comment"];

function escaped(name: string): string {
  return name.replace(/\W/g, "\\$&");
}

/** By name, since on a cluster's other nodes `currentDatabase()` would be the user's default one. */
async function databaseOf({ clickhouse, table }: QueryLog): Promise<string> {
  return table.database ?? currentDatabase(clickhouse);
}

/** A system log is each node's own, and so is a plain MergeTree. A view or a replicated table may show every node's rows. */
async function isKeptByEachNode(log: QueryLog): Promise<boolean> {
  const { clickhouse, table } = log;
  const database = await databaseOf(log);
  if (database === "system") return true;
  const found = await clickhouse.rows(z.object({ engine: z.string() }), {
    sql: `SELECT engine FROM system.tables WHERE database = ${literal(database)} AND name = ${literal(table.name)}`,
    seconds: 10,
  });
  return found.some(({ engine }) => /^(?!Replicated|Shared)\w*MergeTree$/.test(engine));
}

/** Throws if the log that would be read is that of one node among several. */
export async function refuseOneOfSeveral(log: QueryLog): Promise<void> {
  const { clickhouse, cluster, table } = log;
  if (log.isOneNode || (!cluster && !(await isKeptByEachNode(log)))) return;
  const clusters = await listClusters(clickhouse);
  // Every server has a cluster `default` of itself alone, so a name does not show that several nodes are read.
  const readsSeveral = cluster !== undefined && (!clusters || nodesOf(cluster, clusters) > 1);
  if (!readsSeveral) await refuseOtherNodes(clickhouse, clusters, table.text);
}

export async function findLogTables(log: QueryLog): Promise<LogTables> {
  await refuseOneOfSeveral(log);
  const { clickhouse, table, cluster } = log;
  const database = await databaseOf(log);

  const everywhere = (source: string): string =>
    cluster ? `clusterAllReplicas(${literal(cluster)}, ${source})` : source;
  const family = `^${escaped(table.name)}(_[0-9]+)?$`;
  const found = await clickhouse.rows(
    z.object({ name: z.string(), types: z.record(z.string(), z.string()), sorted: z.number() }),
    {
      sql: `
      SELECT c.table AS name, mapFromArrays(groupArray(c.name), groupArray(c.type)) AS types, max(is_in_sorting_key) AS sorted
      FROM ${everywhere("system.columns")} AS c WHERE database = ${literal(database)} AND match(c.table, {family:String})
      GROUP BY c.table, hostName()`,
      params: { family },
      seconds: 10,
    },
  );
  const lacking = ({ types }: (typeof found)[number]): string | undefined => NEEDED.find((column) => !types[column]);
  const broken = found.find((one) => one.name === table.name && lacking(one));
  if (broken) throw new ConfigError(`QUERY_LOG_TABLE: ${table.text} has no column ${lacking(broken)}`);

  // A table from before `log_comment` holds no demand, and would fail the read.
  const usable = found.filter((one) => !lacking(one));
  const names =
    usable.length < found.length ? `^(${[...new Set(usable.map(({ name }) => escaped(name)))].join("|")})$` : family;
  const layouts = new Set(usable.map(({ types }) => PREWHERE_COLUMNS.map((column) => types[column]).join()));
  const allHave = (column: string): boolean => usable.length > 0 && usable.every(({ types }) => types[column]);
  return {
    source: everywhere(`merge(${literal(database)}, ${literal(names)})`),
    takesPrewhere: layouts.size === 1 && usable.every(({ sorted }) => sorted),
    hasDurations: allHave("query_duration_ms"),
    hasQueryCacheUsage: allHave("query_cache_usage"),
    hasSettings: allHave("Settings"),
  };
}
