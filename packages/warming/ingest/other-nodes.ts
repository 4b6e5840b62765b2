// Each ClickHouse node logs only the queries that it was sent. Behind a load balancer, reading one node's log would count
// a fraction of the demand, and nothing would look wrong. So that read is refused wherever there may be other nodes.

import * as z from "zod";
import type { ClickHouse } from "../../runtime/clickhouse.ts";
import { isError } from "../../runtime/clickhouse-errors.ts";
import { ConfigError } from "../../runtime/errors.ts";
import { wholeNumber } from "../../runtime/json.ts";
import { NO_CLUSTER } from "./configured-log.ts";

const cluster = z.object({ name: z.string(), nodes: wholeNumber, has_this_node: z.boolean() });
type Cluster = z.infer<typeof cluster>;

/**
 * The largest first. On ClickHouse Cloud that is `default`, or `all_groups.default` if other services share the
 * warehouse. Undefined if the user may not list them.
 */
export async function listClusters(clickhouse: ClickHouse): Promise<Cluster[] | undefined> {
  try {
    return await clickhouse.rows(cluster, {
      sql: `
        SELECT cluster AS name, uniqExact(host_name, port) AS nodes, toBool(max(is_local)) AS has_this_node FROM system.clusters
        GROUP BY cluster ORDER BY nodes DESC, length(name), name`,
      seconds: 10,
    });
  } catch (error) {
    if (isError(error, "ACCESS_DENIED")) return undefined;
    throw error;
  }
}

/** The largest cluster that has this node, if it has more than so many nodes. */
export function largerCluster(clusters: Cluster[], than: number): Cluster | undefined {
  return clusters.find(({ nodes, has_this_node }) => has_this_node && nodes > than);
}

const evidence = z.object({ is_replicated: z.boolean(), may_be_sharded: z.boolean() });

/** What any user may see: whether this is Cloud, and the engines of the user's tables. A user with no table sees nothing. */
function readEvidence(clickhouse: ClickHouse): Promise<z.infer<typeof evidence>> {
  return clickhouse.one(evidence, {
    sql: `
      SELECT toBool(countIf(match(engine, '^(Replicated|Shared)')) > 0
          OR (SELECT count() FROM system.settings WHERE name = 'cloud_mode' AND value = '1') > 0) AS is_replicated,
        toBool(count() = 0 OR countIf(engine = 'Distributed') > 0) AS may_be_sharded
      FROM system.tables WHERE lower(database) NOT IN ('system', 'information_schema')`,
    seconds: 10,
  });
}

const OR_NONE = `If the application sends every query to this one node, set QUERY_LOG_CLUSTER=${NO_CLUSTER}.`;

/** For a read of this node's log alone. `clusters` are those of `listClusters`. */
export async function refuseOtherNodes(
  clickhouse: ClickHouse,
  clusters: Cluster[] | undefined,
  table: string,
): Promise<void> {
  const why = `Each node keeps its own ${table}, so reading only one would miss requests.`;
  const own = clusters && largerCluster(clusters, 1);
  if (own)
    throw new ConfigError(
      `ClickHouse has ${own.nodes} nodes. ${why} Set QUERY_LOG_CLUSTER=${own.name} to read them all. ${OR_NONE}`,
    );

  const { is_replicated, may_be_sharded } = await readEvidence(clickhouse);
  if (!clusters && (is_replicated || may_be_sharded)) {
    throw new ConfigError(
      `ClickHouse may have several nodes, and the user may not read system.clusters to find out. ${why} ` +
        `Set QUERY_LOG_CLUSTER to the cluster's name (on ClickHouse Cloud, default; for a warehouse, all_groups.default). ${OR_NONE}`,
    );
  }
  if (is_replicated) {
    throw new ConfigError(
      `ClickHouse has replicated tables, but no cluster in system.clusters has this node and another. ${why} ` +
        `List the replicas in the server's remote_servers, and set QUERY_LOG_CLUSTER to that cluster's name. ${OR_NONE}`,
    );
  }
}

/** Gives how many nodes the cluster has. Throws unless it exists and has this node. */
export function nodesOf(name: string, clusters: Cluster[]): number {
  const named = clusters.find((one) => one.name === name);
  if (named?.has_this_node) return named.nodes;
  const problem = named ? "does not have the node of CLICKHOUSE_URL" : "is not in system.clusters";
  const own = largerCluster(clusters, 1);
  const fix = own
    ? `This node is in ${own.name}, which has ${own.nodes} nodes.`
    : "This node is in no cluster of several, so unset it.";
  throw new ConfigError(`QUERY_LOG_CLUSTER: the cluster ${name} ${problem}. ${fix}`);
}
