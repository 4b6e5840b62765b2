import { deepStrictEqual, equal, notEqual } from "node:assert";
import { hash } from "node:crypto";
import { DAY, HOUR } from "../../packages/runtime/time.ts";
import { readSettings } from "../../packages/settings/store.ts";
import { connectQueryLog } from "../../packages/warming/demand/query-log.ts";
import { roll } from "../../packages/warming/demand/roll.ts";
import { lookbackStart } from "../../packages/warming/demand/spans.ts";
import { readPasses } from "../../packages/warming/passes/passes.ts";
import { connectCache, fetchManifest } from "../../packages/warming/selection/cache.ts";
import { select } from "../support/demand.ts";
import { range } from "../support/random.ts";
import type { World } from "../support/world.ts";
import { peakMemory, race, reading, row } from "./measure.ts";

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
    scanSelection(connectQueryLog({ ...world.host.env, ...env }), await readSettings(world.db), world.time, 780),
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
        .replace("WHERE position(", "AND query NOT LIKE '%INSERT INTO%' AND position(")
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
  await createRollup(log);
  for (const day of range(28)) await writeLog(world, world.ago((28 - day) * DAY), DAY, 24 * QUERIES_AN_HOUR, 100);
  await roll(log, lookbackStart(28, world.time), world.time, { minHours: 1, budgetMs: 1_500_000 });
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
      direct.result.sort((a, b) => a.rank - b.rank),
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

export async function fleet(world: World) {
  const SHAPES = 400_000;
  world.time = new Date();
  for (const part of range(8)) {
    await world.clickhouse(`
      INSERT INTO query_log (type, event_time, query_kind, is_initial_query, query_id, log_comment)
      SELECT 'QueryFinish', now() - 3600, 'Select', 1, toString(number), concat('{"team_id":', toString(1 + number % 24000),
        ',"query":{"kind":"WebQ","filter":"', arrayStringConcat(arrayMap(n -> hex(sipHash128(number, n)), range(27))), '"}}')
      FROM numbers(${(part * SHAPES) / 8}, ${SHAPES / 8})`);
  }
  await world.set({
    WEB_ANALYTICS_WARMING_ENABLED: true,
    WEB_ANALYTICS_WARMING_MAX_SHAPES: SHAPES,
    WEB_ANALYTICS_WARMING_MIN_QUERY_COUNT: 1,
  });
  world.configure({ WARM_URL: "http://127.0.0.1/{project_id}" });
  const selector = await peakMemory(world, "selector", {});
  const planner = await peakMemory(world, "warm-planner", {});

  const checksum = (sum: bigint, query: string) =>
    BigInt.asUintN(64, sum + hash("sha256", query, "buffer").readBigUInt64LE());
  const cache = connectCache(world.host);
  const manifest = await fetchManifest(cache);
  let cached = 0n;
  for await (const { query } of readShapes(cache, manifest)) cached = checksum(cached, query);
  const queued = world.delayed.reduce(
    (sum, { body }) =>
      JSON.parse(body)
        .shapes.map(({ query }) => query)
        .reduce(checksum, sum),
    0n,
  );
  const logged = await world.clickhouse(
    "SELECT sum(reinterpretAsUInt64(SHA256(JSONExtractRaw(log_comment, 'query')))) FROM query_log",
  );
  deepStrictEqual([cached, queued].map(String), [logged, logged]);
  deepStrictEqual(
    [world.reads("The end mark").length, (await readPasses(world.db, world.time, { limit: 1 }))[0]?.shapes],
    [1, SHAPES],
  );
  return [
    row(
      "fleet: selector",
      "MB",
      selector,
      512,
      1,
      `${SHAPES} shapes of 891 bytes into ${manifest.pieces.length} pieces, whole by checksum`,
    ),
    row(
      "fleet: warm planner",
      "MB",
      planner,
      512,
      1,
      `those shapes from Redis into ${world.delayed.length} messages, whole by checksum`,
    ),
  ];
}
