import { deepStrictEqual, equal, match } from "node:assert";
import sql from "sql-template-tag";
import { DAY, MINUTE } from "../../packages/runtime/time.ts";
import { readSettings } from "../../packages/settings/store.ts";
import postHog from "../../packages/warming/application/posthog.json" with { type: "json" };
import { noSigns } from "../../packages/warming/forecast/ttl/observation.ts";
import { connectQueryLog } from "../../packages/warming/ingest/query-log.ts";
import { roll } from "../../packages/warming/ingest/roll.ts";
import { migrateRollup } from "../../packages/warming/ingest/rollup-table.ts";
import { lookbackStart } from "../../packages/warming/ingest/spans.ts";
import { chooseShapes } from "../../packages/warming/select/choose.ts";
import type { Memory } from "../../packages/warming/select/pieces.ts";
import { connectCache, fetchManifest } from "../../packages/warming/select/redis-copy.ts";
import { asOf, listShapes } from "../../packages/warming/select/shape.ts";
import { select } from "../support/demand.ts";
import { range } from "../support/random.ts";
import type { World } from "../support/world.ts";
import { type Row, race, reading, row } from "./measure.ts";

/**
 * `queries` queries at even steps, each with a start row and a finish row. Half are sent on to a shard, a tenth are
 * inserts, and three in ten are Web queries of 500 projects: 2,000 shapes, a few far more popular than the rest,
 * with two date ranges each. `oneOffs` of them are instead asked only once. A comment is about 1 KB, and the SQL text `sqlBytes`.
 */
function writeLog(world: World, from: number, span: number, queries: number, sqlBytes: number, oneOffs = 0) {
  const dateFrom = hasDates(world)
    ? `toString(toDate(toDateTime(${from / 1000} + intDiv(number * ${span / 1000}, ${queries}))) - if(h % 7 < 5, 7, 30))`
    : "if(h % 7 < 5, '-7d', '-30d')";
  return world.clickhouse(`
    INSERT INTO query_log (type, event_time, query, query_kind, is_initial_query, query_id, log_comment)
    WITH cityHash64(number, ${from}) AS h, toUInt32(2000 * pow(h % 100003 / 100003, 3)) AS shape
    SELECT type, toDateTime(${from / 1000} + intDiv(number * ${span / 1000}, ${queries})),
      concat('SELECT ', arrayStringConcat(arrayMap(n -> concat('countIf(e.properties.p', toString(cityHash64(shape, n) % 300), ' = ',
        toString(cityHash64(h, n) % 100), ')'), range(${Math.round(sqlBytes / 33)})), ', ')),
      if(h % 10 = 9, 'Insert', 'Select'), initial, toString(reinterpretAsUUID(sipHash128(h, initial))),
      concat('{"team_id":', toString(1 + shape % 500), ',"kind":"request","user_id":', toString(h % 9973), ',"query":{"kind":"',
        if(h % 10 < 3, 'WebStatsTableQuery', 'TrendsQuery'), '","dateRange":{"date_from":"', ${dateFrom}, '"},"properties":[',
        repeat(concat('{"key":"path","value":"/', toString(1000 + shape), '","type":"event"},'), 17),
        if(intHash64(h) % 100 < ${100 * oneOffs}, concat('{"key":"id","value":"', toString(h), '"}'), '{}'), ']}}')
    FROM numbers(${queries}) ARRAY JOIN if(h % 4 < 2, [1, 0], [1]) AS initial ARRAY JOIN ['QueryStart', 'QueryFinish'] AS type`);
}

const DATED = { APPLICATION_JSON: JSON.stringify({ ...postHog, dates: ["dateRange.date_from"] }) };
const hasDates = (world: World) => Boolean(world.host.env.APPLICATION_JSON);

/** The same benchmark, on a log whose ranges start on a date, and with a profile that lists it. */
export const withDates = (benchmark: (world: World) => Promise<Row[]>) => async (world: World) => {
  world.configure(DATED);
  return (await benchmark(world)).map((found) => ({ ...found, name: `${found.name}, with dates` }));
};

const scan = async (world: World, env = {}, memory: Memory | null = null) =>
  Array.fromAsync(
    chooseShapes(
      await world.reader(env),
      { settings: await readSettings(world.db), memory, now: world.time, seconds: 780 },
      {
        sample: [],
        signs: noSigns(connectQueryLog(world.host.env).profile),
      },
    ),
  );

/** Over two days of a log with `size` times 100,000 queries. */
async function selectionAt(world: World, size: number, target?: number) {
  // In steps, since the engine has no room for all of the text at once.
  const step = DAY / size;
  for (const n of range(2 * size)) await writeLog(world, world.ago(2 * DAY - n * step), step, 50_000, 4000);
  await world.clickhouse("OPTIMIZE TABLE query_log FINAL");
  await world.set({ WEB_ANALYTICS_WARMING_DAYS: 2 });
  const withSqlText = async () => {
    // The same statement as PostHog had it before pull request 73493: one WHERE, and a hash of each request's SQL.
    world.fault = ({ body, pass }) => {
      if (!body.includes("PREWHERE")) return;
      const changed = body
        .replace("WHERE query_kind", "AND query_kind")
        .replace("PREWHERE", "WHERE")
        .replace("cityHash64(query_id)", "cityHash64(query_id, normalizedQueryHash(log.query))")
        .replace(/FROM merge\(.*\)/, "$& AS log");
      match(changed, /normalizedQueryHash.*AS log\s+WHERE.*AND query_kind/s);
      return pass({ body: changed });
    };
    return scan(world).finally(() => Object.assign(world, { fault: undefined }));
  };
  // Also warms the engine for both.
  const [lean, full] = [await reading(world, () => scan(world)), await reading(world, withSqlText)];
  const [ours, baseline] = await race(5, () => scan(world), withSqlText);
  const name = size === 1 ? "selection, a tenth of the size" : "selection";
  return [
    row(
      name,
      "ms",
      ours,
      baseline,
      target,
      `${await world.clickhouse("SELECT count() FROM query_log")} log rows; the same ${lean.result.length} shapes`,
    ),
    row(`${name}: bytes`, "bytes read", lean.bytes, full.bytes, undefined, "the same statements"),
  ];
}

export const smallSelection = (world: World) => selectionAt(world, 1);

export async function selection(world: World) {
  const large = await selectionAt(world, 10, 2.2);
  await world.reset();
  return [...large, ...(await smallSelection(world))];
}

const QUERIES_AN_HOUR = 1500;
/** Two for each query, and two more for the half that go on to a shard. */
const ROWS_AN_HOUR = 3 * QUERIES_AN_HOUR;
const ONE_OFFS = 0.2;

/**
 * A log that needs a rollup is too large for the embedded engine, and one of its granules holds minutes. This models
 * that: the same rows, in granules of 10 minutes, for ours and the baseline alike.
 */
export async function rollup(world: World) {
  await world.clickhouse("RENAME TABLE query_log TO usual");
  await world.clickhouse(`CREATE TABLE query_log AS usual ENGINE = MergeTree PARTITION BY toYYYYMM(event_date)
    ORDER BY (event_date, event_time) SETTINGS index_granularity = ${ROWS_AN_HOUR / 6}`);
  const [modelled] = await unmodelledRollup(world);
  await world.reset();
  const note = `a model, with granules of 10 minutes; ${modelled.note}`;
  return [{ ...modelled, name: "rollup", target: 25, note }, ...(await unmodelledRollup(world))];
}

export async function unmodelledRollup(world: World) {
  // Twice the lookback, so that the rollup carries all the old texts that it does in the long run.
  const log = connectQueryLog(world.host.env);
  await migrateRollup(log);
  for (const day of range(28))
    await writeLog(world, world.ago((28 - day) * DAY), DAY, 24 * QUERIES_AN_HOUR, 100, ONE_OFFS);
  await roll(await world.reader(), lookbackStart(28, world.time), world.time, 1_500_000);
  await world.set({ WEB_ANALYTICS_WARMING_ENABLED: true });
  world.configure({ ...world.host.env, WARM_URL: "http://127.0.0.1/never-called", WARM_TOKEN: "unused" });

  const bytes = { selector: 0, warmPlanner: 0, direct: 0 };
  async function runHour() {
    const read = async (name: "selector" | "warmPlanner", minutes: number) => {
      await writeLog(world, world.ago(0), minutes * MINUTE, (QUERIES_AN_HOUR * minutes) / 60, 100, ONE_OFFS);
      world.advance(minutes * MINUTE);
      bytes[name] += (await reading(world, () => world.fire(name))).bytes;
    };
    await read("warmPlanner", 5);
    // As if the warms had been made, so that their pass is settled against the log.
    await world.db.run(
      sql`update warms set outcome = 'warmed', sent_at = ${world.time}, ms = 1000 where outcome is null`,
    );
    await read("selector", 55);
  }
  await world.fire("selector");
  for (const _ of range(6)) await runHour();
  Object.assign(bytes, { selector: 0, warmPlanner: 0 });
  for (const hour of range(24)) {
    await runHour();
    if (hour % 6 < 5) continue;
    // The baseline reads only the lookback. Ours also remembers older weeks, so it is checked against a read that does too.
    bytes.direct += (await reading(world, () => scan(world, { ROLLUP: "off" }))).bytes;
    const { memory } = await fetchManifest(connectCache(world.host));
    deepStrictEqual(
      await select(world),
      (await scan(world, { ROLLUP: "off" }, memory))
        .flatMap((shape) =>
          listShapes(
            asOf({ project_id: shape.project_id, asked: [], shapes: [shape] }, log.profile.dates, world.ago(0) / 1000),
          ),
        )
        .sort((a, b) => a.rank - b.rank),
    );
  }
  equal(world.metrics.SelectionScans, 6);
  equal((await world.rows(sql`select from warm_passes where payoff is not null`)).length, 23);
  return [
    row(
      "rollup, unmodelled",
      "bytes read",
      bytes.selector + bytes.warmPlanner,
      bytes.direct,
      undefined,
      `${24 * ROWS_AN_HOUR} log rows a day; the same 4 selections; ${Math.round((100 * bytes.warmPlanner) / (bytes.selector + bytes.warmPlanner))}% of ours is the warm planner's`,
    ),
  ];
}
