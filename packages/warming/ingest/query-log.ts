import { type ClickHouse, connectClickHouse } from "../../runtime/clickhouse.ts";
import type { Env } from "../../runtime/config.ts";
import { type ConfiguredLog, configuredLog } from "./configured-log.ts";

export interface QueryLog extends ConfiguredLog {
  clickhouse: ClickHouse;
  /** The share of the projects to read. Only `try` takes less than all. */
  share: number;
}

export function connectQueryLog(env: Env): QueryLog {
  return { ...configuredLog(env), clickhouse: connectClickHouse(env), share: 1 };
}

export const MAX_READ_SECONDS = 780;

export const LOG_READ_SETTINGS = {
  // The log is far larger than any one query's usual allowance; `max_execution_time` bounds the read instead.
  max_bytes_to_read: "0",
  max_rows_to_read: "0",
  // Its rows are a kilobyte or more, so smaller blocks save much memory.
  max_block_size: "8192",
  // The profile's values and the projects to leave out travel in the statement's text.
  max_query_size: "8000000",
  output_format_json_named_tuples_as_objects: 0,
  // On Cloud, a log in an ordinary table may have been written by another replica.
  select_sequential_consistency: "1",
} as const;
