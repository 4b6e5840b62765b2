// The one definition of a run, a variant and a shape. The direct scan, the rollup and coverage all use it.
import * as z from "zod";
import { type ClickHouse, connectClickHouse, literal, type TableName, tableName } from "../../runtime/clickhouse.ts";
import { type Env, readConfig } from "../../runtime/config.ts";
import { digest } from "../../runtime/hash.ts";
import { REPLAY_NAME } from "../application/name.ts";

export interface QueryLog {
  clickhouse: ClickHouse;
  table: TableName;
  cluster: string | undefined;
  prefix: string;
  rollup: "on" | "read_only" | "off";
  /** Every replica's log, as SQL, with the tables that upgrades renamed to `query_log_0` and so on. */
  source: string;
  /** Changes with what is counted, so that stored counts are never mixed with others. */
  scope: string;
}

export function connectQueryLog(env: Env): QueryLog {
  const config = readConfig(env, {
    QUERY_LOG_TABLE: tableName.prefault("system.query_log"),
    QUERY_LOG_CLUSTER: z.string().optional(),
    QUERY_KIND_PREFIX: z
      .string()
      .regex(/^[\w.:-]+$/, "must be letters, digits and _ . : -")
      .default("Web"),
    ROLLUP: z.enum(["on", "read_only", "off"]).default("on"),
  });
  const { QUERY_LOG_TABLE: table, QUERY_LOG_CLUSTER: cluster, QUERY_KIND_PREFIX: prefix } = config;
  const merged = `merge(${table.databaseSql}, ${literal(`^${table.name.replace(/\W/g, "\\$&")}(_[0-9]+)?$`)})`;
  return {
    clickhouse: connectClickHouse(env),
    table,
    cluster,
    prefix,
    rollup: config.ROLLUP,
    source: cluster ? `clusterAllReplicas(${literal(cluster)}, ${merged})` : merged,
    scope: digest(JSON.stringify([table.text, cluster, prefix])),
  };
}

/** A query must fit in a queue message, escaped. */
const MAX_QUERY_BYTES = 256 * 1024;

/**
 * The log is far larger than any one query's usual allowance; `max_execution_time` bounds the scan instead.
 * Its rows are a kilobyte or more, so smaller blocks save much memory.
 */
export const LOG_SCAN_SETTINGS = { max_bytes_to_read: "0", max_rows_to_read: "0", max_block_size: "8192" };

/** Epoch seconds, both ends included. */
export type Span = [from: number, to: number];

export function inSpans(time: string, spans: Span[]): string {
  return `(${spans.map(([from, to]) => `${time} BETWEEN ${from} AND ${to}`).join(" OR ")})`;
}

/**
 * Rows of `bucket` (an expression of `time`), `project_id`, `variant` (the query's JSON), `runs` and `last_run`,
 * for spans in rising order. It takes the parameter `prefix`.
 */
export function loggedVariants(log: QueryLog, bucket: string, spans: Span[]): string {
  return `
    SELECT ${bucket} AS bucket, tags.team_id AS project_id, tags.query AS variant,
      uniqExactIf(query_id, time, from_user) AS runs, maxIf(time, from_user) AS last_run
    FROM (
      SELECT query_id, toUnixTimestamp(event_time) AS time, JSONExtract(log_comment, 'Tuple(team_id String, query String,
        kind String, feature String, query_type String, trigger String, request_name String)') AS tags,
        tags.kind != 'temporal' AND tags.feature != 'cache_warmup' AND tags.request_name != '${REPLAY_NAME}'
          AND NOT endsWith(tags.query_type, '_lazy_insert') AND NOT endsWith(tags.query_type, '_preflight')
          AND tags.trigger NOT IN ('webAnalyticsEagerBaselineWarming', 'webAnalyticsQueryWarming',
            'webAnalyticsStaleRevalidation', 'warmingV2') AS from_user
      FROM ${log.source}
      PREWHERE type = 'QueryFinish' AND is_initial_query AND query_kind = 'Select'
        AND event_date >= toDate(toDateTime(${spans[0]?.[0]})) - 1 AND ${inSpans("event_time", spans)}
      -- Spares most rows the JSON parser.
      WHERE position(log_comment, concat('"', {prefix:String})) > 0
    )
    GROUP BY bucket, project_id, variant
    -- One expression that rests on an aggregate. ClickHouse would move a plain filter down, and parse each row again.
    HAVING if(runs = 0, 0,
      project_id NOT IN ('', '0') AND lengthUTF8(project_id) <= 128 AND position(project_id, '\\0') = 0
      AND length(variant) <= ${MAX_QUERY_BYTES}
      AND startsWith(JSONExtractString(variant, 'kind') AS request_kind, {prefix:String})
      AND request_kind != 'WebVitalsQuery')`;
}

/** The id of `variant`'s shape. ClickHouse drops the whitespace as it extracts, and the sort drops the key order. */
export const SHAPE_ID = `lower(hex(sipHash64(toString(arraySort(arrayFilter(
  entry -> entry.1 NOT IN ('dateRange', 'compareFilter', 'limit', 'offset', 'limitBy', 'modifiers', 'version', 'tags',
    'response', 'useWebAnalyticsPrecompute'),
  JSONExtractKeysAndValuesRaw(variant)))))))`;
