// A fleet's 8 weeks of demand, written straight into the store. The embedded ClickHouse could not hold its log.
import { hash } from "node:crypto";
import sql, { raw } from "sql-template-tag";
import { inBatches } from "../../packages/runtime/batches.ts";
import { DAY_SECONDS, epochSeconds, HOUR, HOUR_SECONDS } from "../../packages/runtime/time.ts";
import { fillHoles, HOLE } from "../../packages/warming/application/dates.ts";
import { dayOf } from "../../packages/warming/forecast/history.ts";
import { MEMORY_DAYS } from "../../packages/warming/forecast/memory.ts";
import { encodeDay } from "../../packages/warming/ingest/days.ts";
import { type Entry, KIND, type QueryDay } from "../../packages/warming/ingest/demand.ts";
import { markSlices } from "../../packages/warming/ingest/slices.ts";
import { SLICE, slicesIn } from "../../packages/warming/ingest/spans.ts";
import { connectStore, type DemandStore } from "../../packages/warming/ingest/store.ts";
import { type Random, range, seeded } from "../support/random.ts";
import type { World } from "../support/world.ts";

const QUERIES_A_PROJECT = 17;
/** A visit asks for every query of one dashboard. */
const DASHBOARDS = 4;
/** Of the average project. With 24,000 projects, that makes 19 million entries. */
const VISITS_A_DAY = 3.3;
/** Some of the entries are our own warms. */
const WARMED_SHARE = 0.25;
const OFFICE_SLICES = 40;

type Project = ReturnType<typeof projectOf>;

const hashOf = (text: string) => hash("sha256", text, "buffer").readBigUInt64BE();
const weekBefore = (day: number) => new Date((day - 7) * DAY_SECONDS * 1000).toISOString().slice(0, 10);

function projectOf(number: number) {
  const random = seeded(`project ${number}`);
  return {
    project_id: String(number + 1),
    visits: VISITS_A_DAY * (0.25 + 1.5 * random.next()),
    opensAt: random.int(DAY_SECONDS / SLICE),
    queries: range(QUERIES_A_PROJECT).map((tile) => ({
      id: hashOf(`text ${number} ${tile}`),
      shape_id: hashOf(`shape ${number} ${tile}`).toString(16),
      ms: 300 + random.int(5000),
    })),
  };
}

/** About 1 KB, of which most does not compress. */
function textOf(id: bigint, withDates: boolean) {
  const filter = hash("shake256", String(id), { outputLength: 460 });
  return `{"kind":"WebStatsTableQuery","dateRange":{"date_from":"${withDates ? HOLE : "-7d"}"},"filter":"${filter}"}`;
}

/** The start of each visit's slice, on one day. No two are the same. */
function visitsOn(day: number, { visits, opensAt }: Project, random: Random) {
  const count = Math.floor(visits + random.next());
  const slices = new Set<number>();
  while (slices.size < count) slices.add((opensAt + random.int(OFFICE_SLICES)) % (DAY_SECONDS / SLICE));
  return [...slices].sort((a, b) => a - b).map((slice) => day * DAY_SECONDS + slice * SLICE);
}

function demandOn(day: number, project: Project, withDates: boolean, random: Random, until: number): QueryDay[] {
  const visits = visitsOn(day, project, random)
    .filter((slice) => slice < until)
    .map((slice) => ({
      time: slice + random.int(SLICE),
      dashboard: random.int(DASHBOARDS),
      kind: random.chance(WARMED_SHARE) ? KIND.warm : KIND.computed,
    }));
  return project.queries.flatMap(({ id, shape_id, ms }, tile) => {
    const entries = visits
      .filter(({ dashboard }) => dashboard === tile % DASHBOARDS)
      .map(({ time, kind }): Entry => ({ kind, first: time, last: time, count: 1, ms: ms + (time % 200) }));
    if (!entries.length) return [];
    const [variant_id, dates] = withDates ? [String(hashOf(`${id} ${day}`)), [weekBefore(day)]] : [String(id), []];
    return { day, variant_id, shape_id, text_id: String(id), dates, entries };
  });
}

async function insert({ db }: DemandStore, table: string, rows: Iterable<object>) {
  for await (const batch of inBatches(rows, { count: 4000 }))
    await db.run(
      sql`insert into ${raw(table)} select * from json_populate_recordset(null::${raw(table)}, ${JSON.stringify(batch)})`,
    );
}

/** Fills the store up to an hour ago, which must be a whole hour. Day by day, so that a project's rows lie as far apart as an ingest leaves them. */
export async function storeFleet(world: World, size: number, withDates: boolean) {
  const store = connectStore(world.host.env);
  const { scope } = store;
  const until = epochSeconds(world.time) - HOUR_SECONDS;
  const [projects, today, random] = [range(size).map(projectOf), dayOf(until), seeded("visits")];
  let entries = 0;
  function* days() {
    for (let day = today - MEMORY_DAYS; day <= today; day++) {
      for (const project of projects) {
        const queries = demandOn(day, project, withDates, random, until);
        entries += queries.reduce((sum, query) => sum + query.entries.length, 0);
        const { project_id } = project;
        if (queries.length)
          yield { project_id, day, scope, version: 1, is_trimmed: false, queries: encodeDay(queries) };
      }
    }
  }
  function* texts() {
    for (const { project_id, queries } of projects) {
      for (const { id } of queries) {
        const text = textOf(id, withDates);
        yield { project_id, text_id: String(id), scope, last_day: today, has_dates: withDates, text };
      }
    }
  }
  await insert(store, "demand_days", days());
  await insert(store, "demand_texts", texts());
  await markSlices(
    store,
    slicesIn([(today - MEMORY_DAYS) * DAY_SECONDS, until - 1]).map((slice) => ({
      slice,
      log_rows: 0,
      checked_at: until,
      flaws: {},
    })),
  );
  await world.db.run(sql`analyze`);

  /** Puts the last hour's visits in the log. ClickHouse gives their queries other ids, so the ingest stores their texts too. */
  function logLastHour() {
    const [from, to] = [world.ago(HOUR) / 1000, epochSeconds(world.time)];
    const rows = projects.flatMap((project) =>
      demandOn(dayOf(from), project, withDates, random, to).flatMap(({ text_id, dates, entries }) =>
        entries
          .filter(({ first }) => first >= from && first <= to)
          .map(({ first, ms }) => ({
            id: `${text_id} ${first}`,
            time: first * 1000,
            ms,
            comment: `{"team_id":${project.project_id},"query":${fillHoles(textOf(BigInt(text_id), withDates), dates)}}`,
          })),
      ),
    );
    return world.addLog(rows);
  }
  return { entries, texts: size * QUERIES_A_PROJECT, logLastHour };
}
