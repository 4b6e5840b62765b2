// A cluster of two nodes. Both addresses are the engine's own, so it runs each node's part of a query in this process
// and opens no connection. It takes an engine of its own, since with a cluster in it a log of one node is refused.
import { beforeEach, expect, test } from "vitest";
import { ENGINE_CONFIG } from "../../packages/hosts/local/clickhouse-engine.ts";
import { connectQueryLog } from "../../packages/warming/ingest/query-log.ts";
import { loggedQueries } from "../../packages/warming/ingest/requests.ts";
import { asUntagged } from "../../packages/warming/ingest/untagged.ts";
import { forerunner } from "../support/cli.ts";
import { select } from "../support/demand.ts";
import { useWorld } from "../support/use-world.ts";

const shards = (...hosts: string[]) =>
  hosts.map((host) => `<shard><replica><host>${host}</host><port>1</port></replica></shard>`).join("");
ENGINE_CONFIG.add(
  `<tcp_port>1</tcp_port><remote_servers><main>${shards("127.0.0.1", "127.0.1.1")}</main><alone>${shards("127.0.0.1")}</alone></remote_servers>`,
);
const world = await useWorld();
const demands = async () => (await select(world, { refresh: true })).map(({ demand }) => demand);
const doctor = async (check: string) =>
  (await forerunner(["doctor", "--json"], world.commandEnv())).json().findings.find((one) => one.check === check);
beforeEach(() => world.addLog(world.runs(1, { kind: "WebQ" }, 2)));

/** Answers the listing of clusters in the server's place. */
function listClustersAs(answer: () => Response) {
  world.fault = ({ body }) => (body.includes("system.clusters") ? answer() : undefined);
}
const listing = (...clusters: [string, number, boolean][]) =>
  new Response(
    clusters.map(([name, nodes, has_this_node]) => `${JSON.stringify({ name, nodes, has_this_node })}\n`).join(""),
  );
const denied = () => new Response("Code: 497. DB::Exception: Not enough privileges. (ACCESS_DENIED)", { status: 500 });

test("one node's log is refused with the fix, also by doctor, unless it is said to be the whole", async () => {
  await expect(demands()).rejects.toThrow(/2 nodes.*Set QUERY_LOG_CLUSTER=main/);
  expect(await doctor("nodes")).toMatchObject({ status: "fail", detail: expect.stringContaining("=main") });

  const { scope } = connectQueryLog(world.host.env);
  world.configure({ QUERY_LOG_CLUSTER: "none" });
  expect(await demands()).toEqual([2]);
  // So the demand that was stored before still counts.
  expect(connectQueryLog(world.host.env).scope).toBe(scope);
});

test("a view may gather the nodes' logs itself, and is read as it is", async () => {
  await world.clickhouse(`CREATE VIEW gathered AS SELECT * FROM ${world.database}.query_log`);
  world.configure({ QUERY_LOG_TABLE: "gathered" });
  expect(await demands()).toEqual([2]);
});

test("a warehouse is read as all_groups.default, and doctor warns of one service's part of it", async () => {
  listClustersAs(() => listing(["all_groups.default", 5, true], ["default", 2, true]));
  await expect(demands()).rejects.toThrow("Set QUERY_LOG_CLUSTER=all_groups.default");
  world.configure({ QUERY_LOG_CLUSTER: "default" });
  expect(await doctor("nodes")).toMatchObject({ status: "warn", fix: expect.stringContaining("all_groups.default") });
});

test("a cluster that is misspelt, or is this node alone beside a larger one, is refused", async () => {
  world.configure({ QUERY_LOG_CLUSTER: "mian" });
  await expect(demands()).rejects.toThrow("the cluster mian is not in system.clusters. This node is in main");
  world.configure({ QUERY_LOG_CLUSTER: "alone" });
  await expect(demands()).rejects.toThrow("Set QUERY_LOG_CLUSTER=main");
});

test("with only other servers in remote_servers this node is read, unless it has replicas", async () => {
  listClustersAs(() => listing(["foreign", 3, false]));
  expect(await demands()).toEqual([2]);
  world.userProfile = "cloud_mode=1";
  await expect(demands()).rejects.toThrow("List the replicas in the server's remote_servers");
  world.configure({ QUERY_LOG_CLUSTER: "foreign" });
  await expect(demands()).rejects.toThrow("does not have the node of CLICKHOUSE_URL");
});

test("the filters of an untagged read reach each node, also where none is pushed down to them", async () => {
  world.configure({ QUERY_LOG_CLUSTER: "main", QUERY_LOG_TABLE: "query_log" });
  const span = [world.ago(60_000) / 1000, world.ago(0) / 1000];
  const read = loggedQueries(asUntagged(await world.reader(), "site_id"), [span], "request");
  const plan = await world.clickhouse(`EXPLAIN ${read} SETTINGS query_plan_filter_push_down = 0`);
  expect(plan.match(/\b(Union|Filter|ReadFromMerge)\b/g).join(" ")).toMatch(/Union( Filter ReadFromMerge){2}$/);
});

test("a user who may not list the clusters goes on only where nothing points to other nodes", async () => {
  listClustersAs(denied);
  expect(await demands()).toEqual([2]);
  world.userProfile = "cloud_mode=1";
  await expect(demands()).rejects.toThrow("may have several nodes");
  world.userProfile = "";
  await world.clickhouse(`CREATE TABLE spread AS events ENGINE = Distributed(main, ${world.database}, events)`);
  await expect(demands()).rejects.toThrow("may have several nodes");
});

test.each(["enable_analyzer=1", "enable_analyzer=0"])(
  "with %s, each node groups its own rows, and a request that both show counts once",
  async (analyzer) => {
    world.userProfile = analyzer;
    world.configure({ QUERY_LOG_CLUSTER: "main", QUERY_LOG_TABLE: "query_log" });
    expect(await demands()).toEqual([2]);
    expect(world.reads("clusterAllReplicas").filter(({ body }) => body.includes("currentDatabase()"))).toEqual([]);

    for (const name of ["count", "ingest"]) {
      const statement = world.reads(`forerunner: ${name}`)[0].body.replace(/FORMAT JSONEachRow$/, "");
      const plan = await world.clickhouse(`EXPLAIN ${statement} SETTINGS ${analyzer}`);
      expect(plan.match(/\b(MergingAggregated|Union|Aggregating|ReadFromMerge)\b/g).join(" ")).toMatch(
        /MergingAggregated Union( Aggregating ReadFromMerge){2}$/,
      );
    }
  },
);
