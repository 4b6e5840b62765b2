import { deepStrictEqual, equal } from "node:assert";
import { setTimeout as sleep } from "node:timers/promises";
import sql from "sql-template-tag";
import * as z from "zod";
import { DAY } from "../../packages/runtime/time.ts";
import { DEFAULT_CONCURRENCY } from "../../packages/runtime/topology.ts";
import { mendSettings } from "../../packages/settings/settings.ts";
import { judgeActivity } from "../../packages/suggestions/checking/activity.ts";
import { connectEventsTable } from "../../packages/suggestions/projects/events-table.ts";
import { range, seeded } from "../support/random.ts";
import type { World } from "../support/world.ts";
import { race, reading, row } from "./measure.ts";

const PARTS = 60;
const GRANULE = 8192;

export async function activity(world: World) {
  const random = seeded("activity");
  // Every tenth project is a candidate. Of those, every fifth is quiet: by events, or by days.
  const projects = range(1000).map((id) => {
    if (id % 100 === 10) return [id, random.int(100), PARTS];
    if (id % 100 === 60) return [id, Math.round(100 * 100 ** random.next()), 4];
    return [id, [120, 333, 555, 777].includes(id) ? 1_500_000 : Math.round(100 * 1000 ** random.next()), PARTS];
  });
  await world.clickhouse(`CREATE TABLE big (team_id Int64, timestamp DateTime64(6, 'UTC'), event LowCardinality(String))
    ENGINE = MergeTree PARTITION BY toYYYYMM(timestamp) ORDER BY (team_id, toDate(timestamp), event)`);
  await world.clickhouse("SYSTEM STOP MERGES big");
  // The parts are consecutive slices of the 14-day window. A project's events are dealt evenly over its latest parts.
  const slice = (14 * DAY) / PARTS;
  for (const part of range(PARTS)) {
    const age = PARTS - 1 - part;
    const counts = projects.map(([, total, parts]) =>
      age < parts ? Math.floor(total / parts) + Number(age < total % parts) : 0,
    );
    await world.clickhouse(`INSERT INTO big SELECT number,
      fromUnixTimestamp64Milli(toInt64(${world.ago(age * slice)} - cityHash64(number, n, ${part}) % ${slice})), ['$pageview', 'click', 'error'][n % 3 + 1]
      FROM numbers(1000) ARRAY JOIN range([${counts}][number + 1]) AS n`);
  }

  const table = connectEventsTable({ ...world.host.env, EVENTS_TABLE: "big" });
  const totals = { ours: 0, plain: 0, quiet: 0, letThrough: 0, floor: 0 };
  for (const id of range(100).map((n) => String(n * 10))) {
    const ours = await reading(world, () =>
      judgeActivity(table, { id, family: [id], allowlisted: false }, mendSettings({}).settings, world.time),
    );
    const plain = await reading(world, () =>
      table.clickhouse.one(z.object({ events: z.coerce.number(), active_days: z.coerce.number() }), {
        sql: `SELECT count() AS events, uniqExact(toDate(timestamp)) AS active_days FROM big WHERE team_id = ${id}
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
    await world.clickhouse("SELECT sum(rows), count() FROM system.parts WHERE table = 'big' AND active")
  ).split("\t");
  const note = `${rows} events in ${parts} parts; no wrong decision; a cap of 100,000 rows read would let ${totals.letThrough} of ${totals.quiet} quiet projects through; the fewest granules that could decide them would give ${(totals.plain / totals.floor).toFixed(1)}`;
  return [row("activity", "rows read", totals.ours, totals.plain, 4, note)];
}

export async function tick(world: World) {
  const ids = range(125).map((n) => `p${String(n).padStart(3, "0")}`);
  await world.addProjects(...ids);
  await world.addActive(...ids.filter((_, n) => n % 5));
  await world.enable({ max_children_per_tick: 100 });
  world.fault = ({ service }) => (service === "clickhouse" ? sleep(200) : undefined);

  const run = (concurrency: number) => async () => {
    await world.db.run(sql`truncate ticks cascade`);
    await world.db.run(sql`update projects set last_requested_at = null`);
    await world.fire("planner");
    await Promise.all(range(concurrency).map(() => world.drain(["check"])));
    return world.decisions();
  };
  const [ours, baseline] = await race(3, run(DEFAULT_CONCURRENCY), run(1));
  return [
    row(
      "tick",
      "ms",
      ours,
      baseline,
      5,
      `${(await world.decisions()).length} checks for a cap of 100, ${DEFAULT_CONCURRENCY} at once`,
    ),
  ];
}
