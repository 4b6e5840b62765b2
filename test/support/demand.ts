// The selection counted plainly, with no ClickHouse, and random logs to hold the real one against it.

import sql from "sql-template-tag";
import type { LogRow } from "../../packages/hosts/local/clickhouse-tables.ts";
import { digest } from "../../packages/runtime/hash.ts";
import { DAY, floorTo, HOUR } from "../../packages/runtime/time.ts";
import { readSettings } from "../../packages/settings/store.ts";
import type { ProjectDemand } from "../../packages/warming/ingest/demand.ts";
import { type CatchUp, catchUp, connectIngesting } from "../../packages/warming/ingest/ingest.ts";
import { type DemandStore, readDemand, readTexts } from "../../packages/warming/ingest/store.ts";
import { queryOf } from "../../packages/warming/ingest/variants.ts";
import { connectSelecting, type Wanted } from "../../packages/warming/select/make-selection.ts";
import { listSelection, obtainSelection } from "../../packages/warming/select/selection.ts";
import { type Random, range } from "./random.ts";
import type { World } from "./world.ts";

const IGNORED = [
  "dateRange",
  "compareFilter",
  "limit",
  "offset",
  "limitBy",
  "modifiers",
  "version",
  "tags",
  "response",
  "useWebAnalyticsPrecompute",
];

/** Users' requests in a log of `randomLog`. */
function plainRequests(log: LogRow[]) {
  const distinct = new Map(log.map((row) => [`${row.id} ${row.time} ${row.type}`, row]));
  return [...distinct.values()].flatMap(({ time, type, isInitial, comment }) => {
    const { team_id, query, cache_hit: _, ...tags } = JSON.parse(comment);
    const counted = type === "QueryFinish" && isInitial && query.kind.startsWith("Web") && !Object.keys(tags).length;
    if (!counted) return [];
    const shape = JSON.stringify(
      Object.entries(query)
        .filter(([key]) => !IGNORED.includes(key))
        .sort(),
    );
    return [{ project: String(team_id), time, shape, variant: JSON.stringify(query) }];
  });
}

/** Users' requests by project, query and quarter of an hour, in the form of `storedCounts`. */
export function plainCounts(log: LogRow[]) {
  const counts: Record<string, number> = {};
  for (const { project, variant, time } of plainRequests(log)) {
    const key = `${project} ${variant} ${Math.floor(time / 900_000)}`;
    counts[key] = (counts[key] ?? 0) + 1;
  }
  return counts;
}

/** All of users' requests that the store has, each with its text. */
export async function storedCounts(store: DemandStore) {
  const counts: Record<string, number> = {};
  const projects = await Array.fromAsync(readDemand(store, [0, 2 ** 32]));
  const texts = await readTexts(
    store,
    projects.map(({ project_id }) => project_id),
    projects.flatMap(({ queries }) => queries.map(({ text_id }) => text_id)),
  );
  for (const { project_id, queries } of projects)
    for (const query of queries)
      for (const { first, count } of query.entries.filter(({ kind }) => kind !== 2)) {
        const key = `${project_id} ${queryOf(query, texts)} ${Math.floor(first / 900)}`;
        counts[key] = (counts[key] ?? 0) + count;
      }
  return counts;
}

/** What a read of the log would give for a project's requests. Each time is in epoch milliseconds. */
export function demandOf(project_id: string, requests: { query: string; time: number }[]): ProjectDemand {
  const idOf = (query: string) => digest(`${project_id} ${query}`);
  const byDay = Map.groupBy(requests, ({ query, time }) => `${idOf(query)} ${Math.floor(time / DAY)}`);
  const queries = Array.from(byDay.values(), (ofDay) => {
    const [{ query, time }] = ofDay;
    const entries = Array.from(Map.groupBy(ofDay, (one) => Math.floor(one.time / 900_000)).values(), (ofSlice) => {
      const seconds = ofSlice.map((one) => Math.floor(one.time / 1000));
      return { kind: 0, first: Math.min(...seconds), last: Math.max(...seconds), count: seconds.length, ms: 0 };
    });
    const id = idOf(query);
    return { day: Math.floor(time / DAY), variant_id: id, shape_id: id, text_id: id, dates: [], entries };
  });
  return { project_id, queries, texts: new Map(requests.map(({ query }) => [idOf(query), query])) };
}

/** Reads the last two days into the store, as a selection would. */
export function ingest(world: World, options: Partial<CatchUp> = {}) {
  const wanted = { from: world.ago(2 * DAY) / 1000, lateSeconds: 86_400, remainingMs: () => Infinity, ...options };
  return catchUp(connectIngesting(world.host), wanted);
}

/** Every shape with its demand and its most requested query. */
export function plainShapes(log: LogRow[], now: Date, days: number) {
  const from = floorTo(now, HOUR).getTime() - days * DAY;
  const runs = plainRequests(log).filter(({ time }) => time >= from && time <= now.getTime());
  return [...Map.groupBy(runs, (run) => run.project + run.shape).values()].map((ofShape) => {
    const variants = [...Map.groupBy(ofShape, (run) => run.variant).values()];
    const latest = (some: typeof runs) => Math.max(...some.map((run) => run.time));
    const [best] = variants.sort((a, b) => b.length - a.length || latest(b) - latest(a));
    return { project: ofShape[0]?.project, demand: ofShape.length, query: best?.[0]?.variant };
  });
}

/** Runs at distinct whole seconds from `from` up to `to`, with replicas' copies and rows that must not count. */
export function randomLog(random: Random, count: number, from: number, to: number): LogRow[] {
  const seconds = new Set(range(count).map(() => from + 1000 * (1 + random.int((to - from) / 1000))));
  return [...seconds].flatMap((time) => {
    const entries = Object.entries({
      kind: random.pick(["WebOverviewQuery", "WebStatsTableQuery", "WebStatsTableQuery", "HogQLQuery"]),
      filter: Math.floor(random.next() ** 2 * 6),
      dateRange: { date_from: random.pick(["-7d", "-30d"]) },
    });
    const query = Object.fromEntries(random.chance(0.3) ? entries.reverse() : entries);
    const tags =
      random.chance(0.15) && random.pick([{ kind: "temporal" }, { request_name: "forerunner" }, { cache_hit: true }]);
    const type = random.chance(0.1) ? "QueryStart" : "QueryFinish";
    const row: LogRow = {
      id: `q${time}`,
      time,
      type,
      isInitial: random.chance(0.9),
      comment: JSON.stringify({ team_id: 1 + random.int(5), query, ...tags }),
      ms: random.int(3000),
    };
    return random.chance(0.2) ? [row, row] : [row];
  });
}

/** The selection as a command gets it, in rank order. */
export async function select(world: World, options: Partial<Wanted> = {}, host = world.host) {
  const wanted = { settings: await readSettings(world.db), asOf: world.time, remainingMs: () => 900_000, ...options };
  return (await listSelection(connectSelecting(host), wanted)).entries;
}

export const selectionScans = (world: World) => world.metrics.SelectionScans ?? 0;

/** All that a new selection holds: variants, histories and the forecast. */
export async function selectWhole(world: World, env = {}) {
  const wanted = {
    settings: await readSettings(world.db),
    asOf: world.time,
    remainingMs: () => 900_000,
    refresh: true,
  };
  await using selection = await obtainSelection(
    connectSelecting({ ...world.host, env: { ...world.host.env, ...env } }),
    wanted,
  );
  return { projects: (await Array.fromAsync(selection.pieces())).flat(), model: selection.manifest.model };
}

/** Records an earlier pass that warmed by the forecast, after which a selection remembers. */
export function haveWarmed(world: World) {
  const at = new Date(world.ago(DAY));
  return world.db.run(sql`
    insert into warm_passes (id, started_at, ends_at, whole, budget_ms, max_requests, shapes, by_forecast)
    values (gen_random_uuid(), ${at}, ${at}, false, 0, 0, 1, true)`);
}
