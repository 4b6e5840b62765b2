// Each ClickHouse node logs only the queries that it was sent. Behind a load balancer, reading one node's log would count
// a fraction of the demand, and nothing would look wrong. So that read is refused wherever there may be other nodes.

import * as z from "zod";
import type { ClickHouse } from "../../runtime/clickhouse.ts";
import { isAccessDenied } from "../../runtime/clickhouse.ts";
import { ConfigError } from "../../runtime/errors.ts";
import { wholeNumber } from "../../runtime/json.ts";

/** As the value of QUERY_LOG_CLUSTER, it says that this node's log is the whole. */
export const NO_CLUSTER = "none";

const cluster = z.object({ name: z.string(), nodes: wholeNumber });
export type Cluster = z.infer<typeof cluster>;

/**
 * The clusters of several nodes, the likeliest first: the largest that this node is in. On ClickHouse Cloud that is
 * `default`, or `all_groups.default` if other services share the warehouse. Undefined if the user may not list them.
 */
export async function listClusters(clickhouse: ClickHouse): Promise<Cluster[] | undefined> {
  try {
    return await clickhouse.rows(cluster, {
      sql: `
        SELECT cluster AS name, uniqExact(host_name, port) AS nodes FROM system.clusters
        GROUP BY cluster HAVING nodes > 1 ORDER BY max(is_local) DESC, nodes DESC, length(name), name`,
      seconds: 10,
    });
  } catch (error) {
    if (isAccessDenied(error)) return undefined;
    throw error;
  }
}

/** By what any user may see: this is not Cloud, and the user sees tables of which none is replicated or distributed. */
async function looksAlone(clickhouse: ClickHouse): Promise<boolean> {
  const { is_alone } = await clickhouse.one(z.object({ is_alone: z.boolean() }), {
    sql: `
      SELECT toBool(count() > 0 AND countIf(match(engine, '^(Replicated|Shared|Distributed)')) = 0
        AND (SELECT count() FROM system.settings WHERE name = 'cloud_mode' AND value = '1') = 0) AS is_alone
      FROM system.tables WHERE lower(database) NOT IN ('system', 'information_schema')`,
    seconds: 10,
  });
  return is_alone;
}

export async function refuseOtherNodes(clickhouse: ClickHouse, table: string): Promise<void> {
  const clusters = await listClusters(clickhouse);
  const [likeliest] = clusters ?? [];
  const why = `Each node keeps its own ${table}, so reading only one would miss requests.`;
  const orNone = `If the application sends every query to this one node, set QUERY_LOG_CLUSTER=${NO_CLUSTER}.`;
  if (likeliest) {
    throw new ConfigError(
      `ClickHouse has ${likeliest.nodes} nodes. ${why} Set QUERY_LOG_CLUSTER=${likeliest.name} to read them all. ${orNone}`,
    );
  }
  if (!clusters && !(await looksAlone(clickhouse))) {
    throw new ConfigError(
      `ClickHouse may have several nodes, and the user may not read system.clusters to find out. ${why} ` +
        `Set QUERY_LOG_CLUSTER to the cluster's name (on ClickHouse Cloud, default; for a warehouse, all_groups.default). ${orNone}`,
    );
  }
}
