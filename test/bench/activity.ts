// The rows that 100 activity checks read, against a plain `count()` and `uniqExact`. Of those projects 20 are quiet, and the
// table has 19.5 million events. ClickHouse reads at least 8,192 rows from each part, which limits what any query can gain.
import { deepStrictEqual, equal } from "node:assert";
import * as z from "zod";
import { DAY } from "../../packages/runtime/time.ts";
import { fixSettings } from "../../packages/settings/settings.ts";
import { judgeActivity } from "../../packages/suggestions/checking/activity.ts";
import { connectEventsTable } from "../../packages/suggestions/projects/events-table.ts";
import { range, seeded } from "../support/random.ts";
import type { World } from "../support/world.ts";
import { reading, row } from "./measure.ts";

const PARTS = 60;
const GRANULE = 8192;

const WINDOW_SLICE = (14 * DAY) / PARTS;

/** Each project's events in the window, and in how many of its latest slices. Every tenth project is a candidate. */
function fleet() {
  const random = seeded("activity");
  // Of the candidates, every fifth is quiet: by events, or by days.
  return range(1000).map((id) => {
    if (id % 100 === 10) return [random.int(100), PARTS];
    if (id % 100 === 60) return [Math.round(100 * 100 ** random.next()), 4];
    return [[120, 333, 555, 777].includes(id) ? 1_500_000 : Math.round(100 * 1000 ** random.next()), PARTS];
  });
}

/** It merges only when told to. */
async function createTable(world: World, name: string) {
  await world.clickhouse(`CREATE TABLE ${name} (team_id Int64, timestamp DateTime64(6, 'UTC'), event LowCardinality(String))
    ENGINE = MergeTree PARTITION BY toYYYYMM(timestamp) ORDER BY (team_id, toDate(timestamp), event)
    SETTINGS max_bytes_to_merge_at_max_space_in_pool = 0`);
}

/** Consecutive slices of time, a part each. A project's events are dealt evenly over its slices, and go on so into the past. */
async function addSlices(world: World, table: string, slices: number) {
  const projects = fleet();
  for (const age of range(slices).reverse()) {
    const counts = projects.map(([total, parts]) =>
      age < parts || parts === PARTS ? Math.floor(total / parts) + Number(age % PARTS < total % parts) : 0,
    );
    await world.clickhouse(`INSERT INTO ${table} SELECT number,
      fromUnixTimestamp64Milli(toInt64(${world.ago(age * WINDOW_SLICE)} - cityHash64(number, n, ${Math.abs(PARTS - 1 - age)}) % ${WINDOW_SLICE})), ['$pageview', 'click', 'error'][n % 3 + 1]
      FROM numbers(1000) ARRAY JOIN range([${counts}][number + 1]) AS n`);
  }
}

async function compare(world: World, name: string) {
  const table = connectEventsTable({ ...world.host.env, EVENTS_TABLE: name });
  const totals = { ours: 0, plain: 0, quiet: 0, letThrough: 0, floor: 0 };
  for (const id of range(100).map((n) => String(n * 10))) {
    const ours = await reading(world, () =>
      judgeActivity(table, { id, family: [id], allowlisted: false }, fixSettings({}).settings, world.time),
    );
    const plain = await reading(world, () =>
      table.clickhouse.one(z.object({ events: z.coerce.number(), active_days: z.coerce.number() }), {
        sql: `SELECT count() AS events, uniqExact(toDate(timestamp)) AS active_days FROM ${name} WHERE team_id = ${id}
          AND timestamp BETWEEN toDateTime64(${world.ago(14 * DAY) / 1000}, 6) AND toDateTime64(${world.ago(0) / 1000}, 6)`,
        seconds: 60,
      }),
    );
    const { events, active_days } = plain.result;
    const quiet = events < 100 || active_days < 3;
    equal(ours.result.decision, quiet ? "low_activity" : "scan");
    if (quiet) deepStrictEqual([ours.result.events, ours.result.active_days], [events, active_days]);
    totals.ours += ours.rows;
    totals.plain += plain.rows;
    // A granule is the least that can be read of a part. Quiet takes every part; active takes 100 events and 3 dates.
    totals.floor += quiet ? plain.rows : GRANULE * Math.max(3, Math.ceil(100 / Math.ceil(events / PARTS)));
    totals.quiet += Number(quiet);
    totals.letThrough += Number(quiet && plain.rows >= 100_000);
  }
  const [rows, parts] = (
    await world.clickhouse(`SELECT sum(rows), count() FROM system.parts WHERE table = '${name}' AND active`)
  ).split("\t");
  return { ...totals, note: `${rows} events in ${parts} parts; no wrong decision` };
}

export async function activity(world: World) {
  await createTable(world, "unmerged");
  await addSlices(world, "unmerged", PARTS);
  const { ours, plain, floor, quiet, letThrough, note } = await compare(world, "unmerged");
  await world.clickhouse("DROP TABLE unmerged");

  await createTable(world, "merged");
  await addSlices(world, "merged", Math.ceil((90 * DAY) / WINDOW_SLICE));
  for (const month of (await world.clickhouse("SELECT DISTINCT _partition_id FROM merged")).split("\n"))
    await world.clickhouse(`OPTIMIZE TABLE merged PARTITION ${month} FINAL`);
  const merged = await compare(world, "merged");
  return [
    row(
      "activity",
      "rows read",
      ours,
      plain,
      2.5,
      `${note}; the fewest granules that could decide them would give ${(plain / floor).toFixed(1)}; a cap of 100,000 rows read would let ${letThrough} of ${quiet} quiet projects through`,
    ),
    row("activity: 90 days, merged", "rows read", merged.ours, merged.plain, undefined, merged.note),
  ];
}
