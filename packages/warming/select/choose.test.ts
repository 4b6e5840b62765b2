import { expect, test } from "vitest";
import { plainShapes, randomLog, select, selectWhole } from "../../../test/support/demand.ts";
import { range, seeded } from "../../../test/support/random.ts";
import { useWorld } from "../../../test/support/use-world.ts";
import { DAY, HOUR, MINUTE } from "../../runtime/time.ts";
import { readSettings } from "../../settings/store.ts";
import { measuredCost } from "../forecast/history.ts";
import { connectIngesting } from "../ingest/ingest.ts";
import { coverageOfLog, coverageOfStore } from "./read-coverage.ts";

const world = await useWorld();
const WEB = { kind: "WebOverviewQuery" };
const demands = async () =>
  (await select(world, { refresh: true })).map(({ project_id, demand }) => `${project_id}: ${demand}`);
const commented = (comment: string, at = world.ago(HOUR)) =>
  world.runs(0, {}, 1, { at }).map((row) => ({ ...row, comment }));

test("background work, our own warms and untagged rows are not demand", async () => {
  const triggers = [
    "webAnalyticsEagerBaselineWarming",
    "webAnalyticsQueryWarming",
    "webAnalyticsStaleRevalidation",
    "warmingV2",
  ];
  const tags = [
    { kind: "temporal" },
    { feature: "cache_warmup" },
    { request_name: "forerunner" },
    { query_type: "web_lazy_insert" },
    { query_type: "web_preflight" },
    ...triggers.map((trigger) => ({ trigger })),
  ];
  const otherRows = [
    { type: "QueryStart" },
    { type: "ExceptionWhileProcessing" },
    { isInitial: false },
    { kind: "Insert" },
  ];
  await world.addLog(
    world.runs(1, WEB, 2, { kind: "request", feature: "query" }),
    ...tags.map((tag) => world.runs(1, WEB, 50, tag)),
    ...otherRows.map((other) => world.runs(1, WEB, 3).map((row) => ({ ...row, ...other }))),
    ...[0, "0", undefined, null].map((project) => world.runs(project, WEB, 3)),
    ...["WebVitalsQuery", "HogQLQuery"].map((kind) => world.runs(1, { kind, source: WEB }, 3)),
    ...range(3).flatMap(() => [commented('{"team_id":1,"query":{"kind":"WebOverviewQuery"}'), commented("")]),
  );
  expect(await demands()).toEqual(["1: 2"]);
});

test("a log that an upgrade renamed still counts", async () => {
  await world.addLog(world.runs(1, WEB, 5));
  await world.clickhouse("RENAME TABLE query_log TO query_log_0");
  await world.clickhouse("CREATE TABLE query_log AS query_log_0");
  await world.addLog(world.runs(1, WEB, 1));
  expect(await demands()).toEqual(["1: 6"]);
});

test("the lookback runs from whole days before this hour up to now", async () => {
  const hour = world.time.getTime();
  world.advance(40 * MINUTE);
  await world.addLog(
    ...[hour - 14 * DAY - 1000, hour - 14 * DAY, world.ago(0), world.ago(-1000)].map((at) =>
      world.runs(1, WEB, 1, { at }),
    ),
  );
  expect(await demands()).toEqual(["1: 2"]);
});

test("variants that differ in ignored keys, spacing or key order are one shape, and a tie goes to the latest", async () => {
  const latest = '{"id":9007199254740993,"dateRange":{"date_from":"-30d"},"kind":"WebQ","limit":5}';
  const ignored =
    '"compareFilter":{},"offset":1,"limitBy":2,"modifiers":{},"version":3,"tags":{},"response":{},"useWebAnalyticsPrecompute":true';
  await world.addLog(
    commented(
      '{"team_id": 1, "query": { "kind" : "WebQ", "id" : 9007199254740993, "dateRange": {"date_from": "-7d"} }}',
      world.ago(3 * HOUR),
    ),
    commented(`{"team_id":"1","query":{"kind":"WebQ","id":9007199254740993,${ignored}}}`, world.ago(2 * HOUR)),
    commented(`{"team_id":1,"query":${latest}}`),
    commented('{"team_id":1,"query":{"kind":"WebQ","id":9007199254740992}}'),
  );
  expect(await select(world)).toMatchObject([{ project_id: "1", demand: 3, query: latest }]);
});

test("the cut is over all projects, after each project's own limit", async () => {
  const counts = { 1: [9, 8, 7], 2: [4, 3], 3: [2], 4: [1] };
  await world.addLog(
    ...Object.entries(counts).flatMap(([project, runs]) =>
      runs.map((count) => world.runs(project, { ...WEB, count }, count)),
    ),
  );
  await world.set({ WEB_ANALYTICS_WARMING_MAX_SHAPES_PER_PROJECT: 2, WEB_ANALYTICS_WARMING_MAX_SHAPES: 4 });
  expect(await demands()).toEqual(["1: 9", "1: 8", "2: 4", "2: 3"]);
});

test("the selection, and coverage from the log or the store, equal a plain count", async () => {
  world.advance(20 * MINUTE);
  const log = randomLog(seeded(1), 600, world.ago(32 * DAY), world.ago(0));
  await world.addLog(log);
  const settings = await readSettings(world.db);
  const coverage = await coverageOfLog(await world.reader(), settings, world.time);
  expect(await coverageOfStore(connectIngesting(world.host), settings, () => {})).toEqual(coverage);
  expect(
    (await select(world)).map(({ project_id, demand, query }) => `${project_id} ${demand} ${query}`).sort(),
  ).toEqual(
    plainShapes(log, world.time, 14)
      .filter(({ demand }) => demand >= 2)
      .map(({ project, demand, query }) => `${project} ${demand} ${query}`)
      .sort(),
  );
  expect(coverage.by_lookback).toMatchObject(
    [1, 2, 3, 7, 14, 30].map((days) => {
      const shapes = plainShapes(log, world.time, days).filter(({ demand }) => demand >= 2);
      return { days, shapes: shapes.length, projects: new Set(shapes.map(({ project }) => project)).size };
    }),
  );
});

test("the selection never reads the SQL text, and honours another prefix", async () => {
  await world.addLog(world.runs(1, WEB, 2), world.runs(2, { kind: "FunnelsQuery" }, 2));
  await world.clickhouse(
    "CREATE TABLE lean ENGINE = MergeTree ORDER BY event_time AS SELECT * EXCEPT query FROM query_log",
  );
  world.configure({ QUERY_LOG_TABLE: "lean", QUERY_KIND_PREFIX: "Funnels" });
  expect(await demands()).toEqual(["2: 2"]);
});

test("a cost comes from what was computed, by users or by us, and never from a hit", async () => {
  await world.addLog(
    world.runs(1, WEB, 1, { at: world.ago(9 * HOUR), ms: 4000 }),
    ...range(5).map((n) => world.runs(1, WEB, 9, { at: world.ago((n + 1) * HOUR), ms: 2, cache_hit: true })),
    ...[6, 7].map((n) => world.runs(1, WEB, 1, { at: world.ago(n * HOUR), ms: 9000, request_name: "forerunner" })),
  );
  const { projects, model } = await selectWhole(world);
  const [{ demand, history }] = projects[0].shapes[0].variants;
  expect(demand).toBe(46);
  expect(measuredCost(history)).toBe(9000);
  expect(history.warmed).toHaveLength(2);
  expect(model.hits_seen).toBe(true);
});

test("a blocklisted project is not selected, and takes nobody's place, but keeps its history", async () => {
  await world.addLog(world.runs("it's", WEB, 9), world.runs(2, WEB, 2));
  await world.set({ WEB_ANALYTICS_WARMING_BLOCKLIST: ["it's"], WEB_ANALYTICS_WARMING_MAX_SHAPES: 1 });
  expect(await demands()).toEqual(["2: 2"]);
  await world.clickhouse("TRUNCATE TABLE query_log");
  await world.set({ WEB_ANALYTICS_WARMING_BLOCKLIST: [] });
  expect(await demands()).toEqual(["it's: 9"]);
});
