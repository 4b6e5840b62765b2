import { deepStrictEqual, equal, notEqual } from "node:assert";
import { DAY, HOUR } from "../../packages/runtime/time.ts";
import { readSettings } from "../../packages/settings/store.ts";
import { connectQueryLog } from "../../packages/warming/demand/query-log.ts";
import { roll } from "../../packages/warming/demand/roll.ts";
import { migrateRollup } from "../../packages/warming/demand/rollup-table.ts";
import { lookbackStart } from "../../packages/warming/demand/spans.ts";
import { chooseShapes } from "../../packages/warming/selection/choose.ts";
import { entriesOf } from "../../packages/warming/selection/shape.ts";
import { select } from "../support/demand.ts";
import { range } from "../support/random.ts";
import type { World } from "../support/world.ts";
import { race, reading, row } from "./measure.ts";

/**
 * `queries` queries at even steps, each with a start row and a finish row. Half are sent on to a shard, a tenth are
 * inserts, and three in ten are Web queries of 500 projects: 2,000 shapes, a few far more popular than the rest,
 * with two date ranges each. A comment is about 1 KB, and the SQL text `sqlBytes`.
 */
function writeLog(world: World, from: number, span: number, queries: number, sqlBytes: number) {
  return world.clickhouse(`
    INSERT INTO query_log (type, event_time, query, query_kind, is_initial_query, query_id, log_comment)
    WITH cityHash64(number, ${from}) AS h, toUInt32(2000 * pow(h % 100003 / 100003, 3)) AS shape
    SELECT type, toDateTime(${from / 1000} + intDiv(number * ${span / 1000}, ${queries})),
      concat('SELECT ', arrayStringConcat(arrayMap(n -> concat('countIf(e.properties.p', toString(cityHash64(shape, n) % 300), ' = ',
        toString(cityHash64(h, n) % 100), ')'), range(${Math.round(sqlBytes / 33)})), ', ')),
      if(h % 10 = 9, 'Insert', 'Select'), initial, toString(reinterpretAsUUID(sipHash128(h, initial))),
      concat('{"team_id":', toString(1 + shape % 500), ',"kind":"request","user_id":', toString(h % 9973), ',"query":{"kind":"',
        if(h % 10 < 3, 'WebStatsTableQuery', 'TrendsQuery'), '","dateRange":{"date_from":"', if(h % 7 < 5, '-7d', '-30d'), '"},"properties":[',
        repeat(concat('{"key":"path","value":"/', toString(1000 + shape), '","type":"event"},'), 17), '{}]}}')
    FROM numbers(${queries}) ARRAY JOIN if(h % 4 < 2, [1, 0], [1]) AS initial ARRAY JOIN ['QueryStart', 'QueryFinish'] AS type`);
}

const scan = async (world: World, env = {}) =>
  Array.fromAsync(
    chooseShapes(await world.reader(env), await readSettings(world.db), world.time, 780, {
      sample: [],
      hitsSeen: false,
    }),
  );

export async function selection(world: World) {
  for (const day of [2, 1]) await writeLog(world, world.ago(day * DAY), DAY, 50_000, 4000);
  await world.clickhouse("OPTIMIZE TABLE query_log FINAL");
  await world.set({ WEB_ANALYTICS_WARMING_DAYS: 2 });
  const withSqlText = async () => {
    // The same statement with one WHERE, which also looks in the SQL text for inserts, as the published form does.
    world.fault = ({ body, url, pass }) => {
      if (!body.includes("PREWHERE")) return;
      const changed = body
        .replace("WHERE query_kind", "AND query NOT LIKE '%INSERT INTO%' AND query_kind")
        .replace("PREWHERE", "WHERE");
      notEqual(changed.indexOf("NOT LIKE"), -1);
      return pass({ body: changed, url: new URL(`${url}&optimize_move_to_prewhere=0&query_plan_optimize_prewhere=0`) });
    };
    return scan(world).finally(() => Object.assign(world, { fault: undefined }));
  };
  // Also warms the engine for both.
  const [lean, full] = [await reading(world, () => scan(world)), await reading(world, withSqlText)];
  const [ours, baseline] = await race(5, () => scan(world), withSqlText);
  return [
    row(
      "selection",
      "ms",
      ours,
      baseline,
      2.2,
      `${await world.clickhouse("SELECT count() FROM query_log")} log rows; the same ${lean.result.length} shapes, from ${(full.bytes / lean.bytes).toFixed(1)} times fewer bytes`,
    ),
  ];
}

export async function rollup(world: World) {
  const QUERIES_AN_HOUR = 1500;
  // Twice the lookback, so that the rollup carries all the old texts that it does in the long run.
  const log = connectQueryLog(world.host.env);
  await migrateRollup(log);
  for (const day of range(28)) await writeLog(world, world.ago((28 - day) * DAY), DAY, 24 * QUERIES_AN_HOUR, 100);
  await roll(await world.reader(), lookbackStart(28, world.time), world.time, 1_500_000);
  await world.set({ WEB_ANALYTICS_WARMING_ENABLED: true });
  await world.fire("selector");

  const bytes = { ours: 0, direct: 0 };
  for (const hour of range(24)) {
    await writeLog(world, world.ago(0), HOUR, QUERIES_AN_HOUR, 100);
    world.advance(HOUR);
    bytes.ours += (await reading(world, () => world.fire("selector"))).bytes;
    if (hour % 6 < 5) continue;
    const direct = await reading(world, () => scan(world, { ROLLUP: "off" }));
    bytes.direct += direct.bytes;
    deepStrictEqual(
      await select(world),
      direct.result
        .flatMap((shape) => entriesOf({ project_id: shape.project_id, asked: [], shapes: [shape] }))
        .sort((a, b) => a.rank - b.rank),
    );
  }
  equal(world.metrics.SelectionScans, 5);
  return [
    row(
      "rollup",
      "bytes read",
      bytes.ours,
      bytes.direct,
      30,
      `24 selector runs, 4 selections, ${24 * 3 * QUERIES_AN_HOUR} log rows a day; the same selections`,
    ),
  ];
}
