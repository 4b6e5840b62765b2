// ClickHouse as people run it.

import { describe, expect, test } from "vitest";
import { randomLog, select, selectWhole } from "../../../test/support/demand.ts";
import { range, seeded } from "../../../test/support/random.ts";
import { useWorld } from "../../../test/support/use-world.ts";
import { DAY } from "../../runtime/time.ts";
import { readSettings } from "../../settings/store.ts";
import { measureActivity } from "../../suggestions/evidence/past-activity.ts";
import { previewTick } from "../../suggestions/planning/preview.ts";
import { connectEventsTable } from "../../suggestions/projects/events-table.ts";
import { coverageOfLog } from "../select/read-coverage.ts";
import { forgetDemand } from "./store.ts";

const world = await useWorld();
const WEB = { kind: "WebOverviewQuery" };
const demands = async () => (await select(world, { refresh: true })).map(({ demand }) => demand);
const like = (columns: string) => `ENGINE = MergeTree ORDER BY event_time AS SELECT ${columns} FROM query_log`;

describe.each(["enable_analyzer=1", "enable_analyzer=0"])("with %s", { tags: "slow" }, (analyzer) => {
  test.each([
    ["an old table with no comments", `TABLE query_log_0 ${like("* EXCEPT log_comment")}`, "query_log", 2],
    [
      "an old table whose kind is a String",
      `TABLE query_log_0 ${like("* REPLACE (CAST(query_kind, 'String') AS query_kind, concat(query_id, 'x') AS query_id)")}`,
      "query_log",
      4,
    ],
    [
      "an old table with other types",
      `TABLE query_log_0 ${like("* REPLACE (toUInt16(is_initial_query) AS is_initial_query, concat(query_id, 'x') AS query_id)")}`,
      "query_log",
      4,
    ],
    ["a view", "VIEW seen AS SELECT * FROM query_log", "seen", 2],
    ["a log with no durations", `TABLE untimed ${like("* EXCEPT query_duration_ms")}`, "untimed", 2],
  ])("%s is read", async (_, create, table, demand) => {
    world.userProfile = analyzer;
    await world.addLog(world.runs(1, WEB, 2));
    await world.clickhouse(`CREATE ${create.replace("FROM query_log", `FROM ${world.database}.query_log`)}`);
    world.configure({ QUERY_LOG_TABLE: table });
    expect(await demands()).toEqual([demand]);
  });
});

test("an ordinary log, with an old table beside it, is still filtered before its comments are read", async () => {
  await world.clickhouse(`CREATE TABLE query_log_0 ${like("* EXCEPT log_comment")}`);
  await world.addLog(world.runs(1, WEB, 2));
  await demands();
  expect(world.reads("forerunner: ingest")[0].body).toContain("PREWHERE");
});

test("a log that lacks a column is refused by that column's name", async () => {
  await world.clickhouse(`CREATE TABLE bare ${like("* EXCEPT query_id")}`);
  world.configure({ QUERY_LOG_TABLE: "bare" });
  await expect(demands()).rejects.toThrow("QUERY_LOG_TABLE: bare has no column query_id");
});

test("a user whose settings change what SQL means gets the same answers", { tags: "slow" }, async () => {
  const profile =
    "join_use_nulls=1&aggregate_functions_null_for_empty=1&group_by_use_nulls=1&prefer_column_name_to_alias=1&limit=1&empty_result_for_aggregation_by_empty_set=1";
  await world.addLog(randomLog(seeded(3), 200, world.ago(2 * DAY), world.ago(0)));
  await world.addActive("busy");
  await world.addProjects("quiet");
  await world.enable({ WEB_ANALYTICS_WARMING_DAYS: 2 });
  const settings = await readSettings(world.db);
  const events = connectEventsTable(world.host.env);
  const answers = async () => [
    await selectWhole(world),
    await coverageOfLog(await world.reader(), settings, world.time),
    await previewTick(world.db, events, settings, world.time),
    await measureActivity(
      events,
      [
        { family: ["busy"], at: world.time },
        { family: ["quiet"], at: world.time },
      ],
      14,
    ),
  ];
  const plain = await answers();
  world.userProfile = profile;
  await forgetDemand(world.db);
  expect(await answers()).toEqual(plain);
});

test("a backtest's list of projects stays under the 50,000 elements that a shard will parse", async () => {
  await world.addActive("p69999");
  const scans = range(70_000).map((n) => ({ family: [`p${n}`], at: world.time }));
  const sizes: number[] = [];
  world.fault = ({ body }) => void sizes.push(body.split('["p').length - 1);
  const measured = await measureActivity(connectEventsTable(world.host.env), scans, 14);
  // An id, its scan, its time, and their tuple; and the list stands twice in the statement's tree.
  expect([measured.at(-1).events, 2 * 4 * Math.max(...sizes) < 50_000]).toEqual([120, true]);
});
