import { beforeEach, expect, test } from "vitest";
import { forerunner } from "../../../test/support/cli.ts";
import { ROLLED_AT, ROLLED_LOG, type Rollup, restoreRollup } from "../../../test/support/rollups.ts";
import { useWorld } from "../../../test/support/use-world.ts";
import { DAY, DAY_SECONDS, epochSeconds } from "../../runtime/time.ts";
import { noteDeletion } from "./deleted.ts";
import { KIND, requestsIn } from "./demand.ts";
import { catchUp, connectIngesting } from "./ingest.ts";
import { importRollup, type RollupTable } from "./old-rollup.ts";
import { connectStore, readDemand, readTexts } from "./store.ts";

const world = await useWorld();
beforeEach(() => {
  world.time = new Date(ROLLED_AT);
});

/** One of each way of counting: by the hour, the same in version 2, with quick requests as computed, and the last. */
const ROLLUPS: Rollup[] = ["5e199d3", "moved", "433a405", "26b2b9e"];
/** Users' requests in the log, by project. */
const LOGGED = { 1: 11, 2: 5, 3: 2, 4: 1 };

const restore = async (name: Rollup) => (await restoreRollup(world.clickhouse, name, world.host.env)) as RollupTable;
const merge = (table: RollupTable) => importRollup(connectIngesting(world.host), table);
const migrate = (env = {}) => forerunner(["migrate"], { ...world.commandEnv(), ...env });
const stored = (env = world.host.env) => Array.fromAsync(readDemand(connectStore(env), [0, epochSeconds(world.time)]));

function ingest() {
  const from = epochSeconds(world.time) - 2 * DAY_SECONDS;
  return catchUp(connectIngesting(world.host), { from, lateSeconds: Infinity, remainingMs: () => Infinity });
}

async function requests(env = world.host.env) {
  const totals = (await stored(env)).map(({ project_id, queries }) => [
    project_id,
    requestsIn(queries.flatMap(({ entries }) => entries)),
  ]);
  return Object.fromEntries(totals);
}

test.each(ROLLUPS)(
  "the rollup of %s counts once if it is merged twice, and the log is read afterwards",
  async (name) => {
    const table = await restore(name);
    await merge(table);
    expect(await requests()).toEqual(LOGGED);
    await world.addLog(ROLLED_LOG);
    await merge(table);
    await ingest();
    expect(await requests()).toEqual(LOGGED);
  },
);

test.each(ROLLUPS)("the rollup of %s adds nothing to an ingest of the same log", async (name) => {
  await world.addLog(ROLLED_LOG);
  await ingest();
  await merge(await restore(name));
  expect(await requests()).toEqual(LOGGED);
});

test.each(["5e199d3", "433a405"] as const)(
  "the rollup of %s fills in a log that began in the middle of an hour, though its rows were written twice",
  async (name) => {
    await world.addLog(ROLLED_LOG.filter(({ time }) => time > Date.parse("2026-03-15T10:30:00Z")));
    await ingest();
    await restore(name);
    await merge(await restore(name));
    expect(await requests()).toEqual(LOGGED);
  },
);

test("version 2 gives the store just what the log would have, with its durations, warms and texts", async () => {
  async function whole() {
    const projects = await stored();
    const queries = projects.flatMap((project) => project.queries);
    const ids = [projects.map(({ project_id }) => project_id), queries.map(({ text_id }) => text_id)] as const;
    return { queries: new Set(queries), texts: await readTexts(connectStore(world.host.env), ...ids) };
  }
  await merge(await restore("26b2b9e"));
  const merged = await whole();
  expect([...merged.queries].flatMap(({ entries }) => entries.map(({ kind }) => kind))).toContain(KIND.warm);

  await world.reset();
  world.time = new Date(ROLLED_AT);
  await world.addLog(ROLLED_LOG);
  await ingest();
  expect(merged).toEqual(await whole());
});

test("a project that was ever deleted is left out, even if it has been registered again", async () => {
  for (const id of ["1", "2"]) await noteDeletion(world.db, id, new Date(world.ago(DAY)));
  await world.addProjects("2");
  await merge(await restore("26b2b9e"));
  expect(await requests()).toEqual({ 3: 2, 4: 1 });
});

test("only the days that the store keeps are merged", async () => {
  world.advance(56 * DAY);
  await merge(await restore("26b2b9e"));
  expect(await requests()).toEqual({ 1: 4, 2: 1 });
});

test("the counts of another log go into that log's scope", async () => {
  const other = { ...world.host.env, QUERY_LOG_TABLE: "other.query_log" };
  await merge((await restoreRollup(world.clickhouse, "26b2b9e", other)) as RollupTable);
  expect(await requests()).toEqual({});
  expect(await requests(other)).toEqual(LOGGED);
});

test("migrate merges both versions as a read-only user, and says how to drop each", async () => {
  await restore("5e199d3");
  await restore("moved");
  world.userProfile = "readonly=2";
  const { stdout } = await migrate();
  expect(await requests()).toEqual(LOGGED);
  expect(stdout).toMatch(
    /deleting a project no longer erases.*DROP TABLE forerunner_demand,.*DROP TABLE forerunner_demand_v2,/s,
  );
  expect(world.reads().filter(({ body }) => !/^\s*SELECT/.test(body))).toEqual([]);
});

test("migrate says nothing of a rollup where there is none", async () => {
  expect((await migrate()).stdout).toBe("Postgres is up to date.\n");
});

test.each([
  ["is not set", { CLICKHOUSE_URL: undefined }],
  ["TIMEOUT_EXCEEDED", {}],
])("migrate succeeds, and says that it could not look, if ClickHouse gives '%s'", async (cause, env) => {
  world.isClickHouseDown = true;
  const { status, stdout } = await migrate(env);
  expect(status).toBe(0);
  expect(stdout).toMatch(new RegExp(`Could not look in ClickHouse .*${cause}`));
});

test("migrate fails if a rollup cannot be read, and leaves its hours to the ingest", async () => {
  await restore("26b2b9e");
  world.cut("clickhouse", "forerunner: import");
  const { status, stderr } = await migrate();
  expect(status).toBe(1);
  expect(stderr).toMatch(/Postgres is up to date.* forerunner_demand_v2 could not be merged/);
  await world.addLog(ROLLED_LOG);
  await ingest();
  expect(await requests()).toEqual(LOGGED);
});
