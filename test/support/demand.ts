// The selection counted plainly, with no ClickHouse, and random logs to hold the real one against it.

import sql from "sql-template-tag";
import type { LogRow } from "../../packages/hosts/local/clickhouse-tables.ts";
import { DAY, floorTo, HOUR } from "../../packages/runtime/time.ts";
import { readSettings } from "../../packages/settings/store.ts";
import { connectSelecting } from "../../packages/warming/select/make-selection.ts";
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

/** Every shape with its demand, as "project demand query" once it reaches `minimum`. */
export function plainShapes(log: LogRow[], now: Date, days: number) {
  const from = floorTo(now, HOUR).getTime() - days * DAY;
  const distinct = new Map(log.map((row) => [`${row.id} ${row.time} ${row.type}`, row]));
  const runs = [...distinct.values()].flatMap(({ time, type, isInitial, comment }) => {
    const { team_id, query, cache_hit: _, ...tags } = JSON.parse(comment);
    const counted = type === "QueryFinish" && isInitial && query.kind.startsWith("Web") && !Object.keys(tags).length;
    if (!counted || time < from || time > now.getTime()) return [];
    const shape = JSON.stringify(
      Object.entries(query)
        .filter(([key]) => !IGNORED.includes(key))
        .sort(),
    );
    return [{ project: String(team_id), time, shape, variant: JSON.stringify(query) }];
  });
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
export async function select(world: World, options: { refresh?: boolean; mayLag?: boolean } = {}, host = world.host) {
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
