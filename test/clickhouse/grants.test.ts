// The grants of docs/deploy.md, as they are written, for a role on two nodes inside the embedded engine.
import { expect, test } from "vitest";
import { ENGINE_CONFIG } from "../../packages/hosts/local/clickhouse-engine.ts";
import { forerunner } from "../support/cli.ts";
import { codeBlocks } from "../support/docs.ts";
import { startWorld } from "../support/world.ts";

const [documented] = codeBlocks("docs/deploy.md", "sql");
const readOnly = documented
  .match(/readonly = \d/g)
  .at(-1)
  .replaceAll(" ", "");
const grants = documented
  .match(/^GRANT .*(?= TO forerunner;)/gm)
  .map((grant) => grant.replaceAll("analytics.", "granted."));
const asGrants = (all: string[]) => `<grants>${all.map((one) => `<query>${one}</query>`).join("")}</grants>`;
const node = (host: string) => `<shard><replica><host>${host}</host><port>1</port></replica></shard>`;
ENGINE_CONFIG.add(`
  <tcp_port>1</tcp_port><remote_servers><main>${node("127.0.0.1")}${node("127.0.1.1")}</main></remote_servers>
  <users_config>/config.xml</users_config><profiles><default/></profiles>
  <roles>
    <admin>${asGrants(["GRANT ALL ON *.*"])}</admin>
    <documented>${asGrants(grants)}</documented>
    <lacking>${asGrants(grants.filter((grant) => !grant.includes("system.columns")))}</lacking>
  </roles>
  <users><default><password/><profile>default</profile>${asGrants(["GRANT admin, documented, lacking"])}</default></users>`);

test("they are enough for every read of a cluster's log, and doctor names the one that is lacking", async () => {
  const world = await startWorld({ database: "granted" });
  await world.addLog(world.runs(1, { kind: "WebQ" }, 2));
  await world.clickhouse(
    "CREATE TABLE system.query_log ENGINE = MergeTree ORDER BY event_time AS SELECT * FROM granted.query_log",
  );
  world.configure({ QUERY_LOG_CLUSTER: "main", QUERY_LOG_TABLE: "system.query_log" });
  const run = (command: string) => forerunner([command, "--json"], world.commandEnv());
  const failures = async () => (await run("doctor")).json().findings.filter(({ status }) => status === "fail");

  world.userProfile = `role=documented&${readOnly}`;
  expect((await run("selection")).json().selection).toMatchObject([{ demand: 2 }]);
  expect(await failures()).toEqual([]);
  expect((await run("coverage")).json()).toMatchObject({ runs: 2 });
  expect(await run("savings")).toMatchObject({ status: 0 });
  expect(world.logReads()).toEqual(expect.arrayContaining(["count", "ingest", "trace"]));
  expect((await run("migrate")).json().rollup).toEqual({ merged: [], not_checked: null });

  world.userProfile = `role=lacking&${readOnly}`;
  expect(await failures()).toMatchObject([{ fix: expect.stringContaining("system.columns") }]);
  await world.close();
});
