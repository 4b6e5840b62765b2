import * as z from "zod";
import type { ClickHouse, TableName } from "../../runtime/clickhouse.ts";
import { connectClickHouse, tableName } from "../../runtime/clickhouse.ts";
import type { Env } from "../../runtime/config.ts";
import { readConfig } from "../../runtime/config.ts";
import { digest } from "../../runtime/hash.ts";
import { isObject } from "../../runtime/json.ts";
import { configuredProfile } from "../application/configured.ts";
import { postHogPrefix } from "../application/posthog.ts";
import type { Profile } from "../application/profile.ts";
import { NO_CLUSTER } from "./other-nodes.ts";

/** The operator's query log, as configured. */
export interface ConfiguredLog {
  table: TableName;
  cluster: string | undefined;
  /** The operator has said that the log of the node that answers is the whole log. */
  isOneNode: boolean;
  profile: Profile;
  /** Changes with what is counted, so that stored counts are never mixed with others. */
  scope: string;
}

export interface QueryLog extends ConfiguredLog {
  clickhouse: ClickHouse;
  /** The share of the projects to read. Only a throwaway stack takes less than all. */
  share: number;
}

export function configuredLog(env: Env): ConfiguredLog {
  const { QUERY_LOG_TABLE: table, QUERY_LOG_CLUSTER } = readConfig(env, {
    QUERY_LOG_TABLE: tableName.prefault("system.query_log"),
    QUERY_LOG_CLUSTER: z.string().optional(),
  });
  const isOneNode = QUERY_LOG_CLUSTER === NO_CLUSTER;
  const cluster = isOneNode ? undefined : QUERY_LOG_CLUSTER;
  const profile = configuredProfile(env);
  // Stored demand knows the default profile by its prefix alone. The order of another's keys makes no difference.
  const counted = postHogPrefix(profile) ?? [
    Object.values(profile.tag).map((part) => (isObject(part) ? Object.entries(part).sort() : part)),
    profile.shape_ignores.toSorted(),
  ];
  return { table, cluster, isOneNode, profile, scope: digest(JSON.stringify([table.text, cluster, counted])) };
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
