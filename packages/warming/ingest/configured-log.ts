// Which log is read, and under which scope its demand is stored. The warmer needs this too, and has no ClickHouse.

import * as z from "zod";
import { type TableName, tableName } from "../../runtime/clickhouse-sql.ts";
import { type Env, readConfig } from "../../runtime/config.ts";
import { digest } from "../../runtime/hash.ts";
import { isObject } from "../../runtime/json.ts";
import { configuredProfile } from "../application/configured.ts";
import { postHogPrefix } from "../application/posthog.ts";
import type { Profile } from "../application/profile.ts";

/** As the value of QUERY_LOG_CLUSTER, it says that this node's log is the whole. */
export const NO_CLUSTER = "none";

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

export function configuredLog(env: Env): ConfiguredLog {
  const { QUERY_LOG_TABLE: table, QUERY_LOG_CLUSTER } = readConfig(env, {
    QUERY_LOG_TABLE: tableName.prefault("system.query_log"),
    QUERY_LOG_CLUSTER: z.string().optional(),
  });
  const isOneNode = QUERY_LOG_CLUSTER === NO_CLUSTER;
  const cluster = isOneNode ? undefined : QUERY_LOG_CLUSTER;
  const profile = configuredProfile(env);
  // The scope of the default profile depends only on its prefix, as in demand that is already stored. Another profile's
  // keys are sorted, so that reordering them keeps the scope.
  const counted = postHogPrefix(profile) ?? [
    Object.values(profile.tag).map((part) => (isObject(part) ? Object.entries(part).sort() : part)),
    profile.shape_ignores.toSorted(),
  ];
  return { table, cluster, isOneNode, profile, scope: digest(JSON.stringify([table.text, cluster, counted])) };
}
