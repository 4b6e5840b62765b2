// All that warming reads in a steady day under default settings, against four selections that each read 14 days of the log.
// The log gains 108,000 rows a day, each written 7.5 seconds late. The baseline uses PREWHERE. Reading each row exactly once
// would give a ratio of 56. But ClickHouse reads whole granules of 8,192 rows, and in so small a log one spans about two
// hours. The "unmodelled" row has those granules; the others model a busy log. Bytes sent are counted before compression.
import { deepStrictEqual, equal, ok } from "node:assert";
import sql from "sql-template-tag";
import { DAY, HOUR, MINUTE } from "../../packages/runtime/time.ts";
import { connectCache, fetchManifest } from "../../packages/warming/select/redis-copy.ts";
import { range } from "../support/random.ts";
import type { World } from "../support/world.ts";
import { busyLog, DATED, type Traffic } from "./busy-log.ts";
import { reading, row, watchSizes } from "./measure.ts";
import { selectFromLog, selectFromStore } from "./two-selections.ts";

/** A query has three rows on average, so this is 4,500 rows an hour. */
const TRAFFIC: Traffic = { everyMs: HOUR / 1500, sqlBytes: 100, oneOffs: 0.2 };

/**
 * A busy log is too large for the embedded engine, and one of its granules holds minutes. The model has smaller granules,
 * for ours and the baseline alike. They span a little over 10 minutes, so that they do not line up with the hours.
 */
const GRANULE_ROWS = { model: 769, usual: 8192 };

/** A partition for each day keeps it cheap to merge the newest rows. */
async function createLog(world: World, granuleRows: number) {
  await world.clickhouse("RENAME TABLE query_log TO usual");
  await world.clickhouse(`CREATE TABLE query_log AS usual ENGINE = MergeTree PARTITION BY event_date
    ORDER BY (event_date, event_time) SETTINGS index_granularity = ${granuleRows}`);
}

export async function steadyDay(world: World, name: string, granuleRows: number, traffic: Partial<Traffic> = {}) {
  await world.reset();
  world.configure({ ...(traffic.withDates && DATED), WARM_URL: "http://127.0.0.1/never-called", WARM_TOKEN: "unused" });
  await world.set({ WEB_ANALYTICS_WARMING_ENABLED: true });
  await createLog(world, granuleRows);
  const writeLog = busyLog(world, world.ago(14 * DAY), { ...TRAFFIC, ...traffic });
  async function wait(minutes: number) {
    world.advance(minutes * MINUTE);
    await writeLog();
    // Otherwise each write would be a part of its own, and our reads would begin exactly where a granule does.
    await world.clickhouse("OPTIMIZE TABLE query_log FINAL SETTINGS optimize_skip_merged_partitions = 1");
  }

  const noBytes = () => ({ read: 0, clickhouse: 0, postgres: 0 });
  async function count<Result>(bytes: ReturnType<typeof noBytes>, work: () => Promise<Result>) {
    watchSizes(world, (service, _, answer) => {
      if (service in bytes) bytes[service] += answer;
    });
    const { result, bytes: read } = await reading(world, work);
    bytes.read += read;
    world.fault = undefined;
    return result;
  }

  async function runHour(bytes: ReturnType<typeof noBytes>) {
    await wait(5);
    await count(bytes, () => world.fire("warmPlanner"));
    // As if the warms had been made, so that their pass is settled.
    await world.db.run(
      sql`update warms set outcome = 'warmed', sent_at = ${world.time}, ms = 1000 where outcome is null`,
    );
    await wait(55);
    await count(bytes, () => world.fire("selector"));
  }

  await wait(0);
  await world.fire("selector");
  // After the second selection, the store has all that it remembers, and passes begin to be settled.
  for (const _ of range(6)) await runHour(noBytes());
  const [ours, baseline] = [noBytes(), noBytes()];
  for (const _ of range(4)) {
    for (const _ of range(6)) await runHour(ours);
    deepStrictEqual(await selectFromStore(world), await count(baseline, () => selectFromLog(world)));
  }

  const { shapes, model, memory } = await fetchManifest(connectCache(world.host));
  equal(world.metrics.SelectionScans, 6);
  equal(model.hits_seen, Boolean(traffic.hits));
  ok((await world.rows(sql`select from warm_passes where (payoff ->> 'warms')::int > 0`)).length >= 20);
  const note = `the same 4 selections over 14 days; ours counts up to ${memory?.days ?? 14}, and has ${shapes} shapes`;
  const target = granuleRows === GRANULE_ROWS.model ? 35 : undefined;
  return [
    row(name, "MB read", ours.read / 1e6, baseline.read / 1e6, target, note),
    row(`${name}: sent to us`, "MB", ours.clickhouse / 1e6, baseline.clickhouse / 1e6, undefined, "uncompressed"),
    row(`${name}: from Postgres`, "MB", ours.postgres / 1e6, null, undefined, "Neon's answers, uncompressed"),
  ];
}

export async function reads(world: World) {
  return [
    ...(await steadyDay(world, "reads", GRANULE_ROWS.model)),
    ...(await steadyDay(world, "reads, with dates", GRANULE_ROWS.model, { withDates: true })),
    ...(await steadyDay(world, "reads, with logged hits", GRANULE_ROWS.model, { hits: 0.6 })),
    ...(await steadyDay(world, "reads, unmodelled", GRANULE_ROWS.usual)),
  ];
}
