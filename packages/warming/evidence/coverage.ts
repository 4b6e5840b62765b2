import * as z from "zod";
import { wholeNumber } from "../../runtime/json.ts";
import { LOG_SCAN_SETTINGS, type QueryLog, SHAPE_ID } from "../demand/query-log.ts";
import { BY_DEMAND, lookbackStart, MAX_SCAN_SECONDS, variantsSince } from "../selection/choose.ts";
import type { WarmingSettings } from "../settings.ts";

const LOOKBACKS = [1, 2, 3, 7, 14, 30];
const CUTS = [10, 30, 100, 300, 1000, 3000, 10_000, 20_000, 50_000, 100_000, 200_000, 400_000, 1_000_000];

interface Covered {
  projects: number;
  shapes: number;
  demand_share: number;
}

export interface Coverage {
  lookback_days: number;
  max_shapes: number;
  /** All runs in the longest lookback. `by_lookback` gives shares of these, so that its rows can be compared. */
  runs_in_longest_lookback: number;
  /** All runs in the present lookback. The other shares are of these. */
  runs: number;
  by_lookback: ({ days: number } & Covered)[];
  by_max_shapes: ({ max_shapes: number } & Covered)[];
  /** `projects` counts those that this leaves with no shape at all. */
  left_out: ({ reason: "below_min_demand" | "over_project_limit" | "below_cut" } & Covered)[];
}

const group = z.object({
  days: wholeNumber,
  fate: z.enum(["below_min_demand", "over_project_limit", "ranked"]),
  /** For ranked shapes, the smallest cut that takes them in; 0 past every cut. */
  cut: wholeNumber,
  projects: wholeNumber,
  shapes: wholeNumber,
  runs: wholeNumber,
  longest_runs: wholeNumber,
});
type Group = z.infer<typeof group>;

/** What the selection would cover under other lookbacks and cuts, from one pass over the log or the rollup. */
export async function measureCoverage(log: QueryLog, settings: WarmingSettings, now: Date): Promise<Coverage> {
  const { WEB_ANALYTICS_WARMING_DAYS: lookback, WEB_ANALYTICS_WARMING_MAX_SHAPES: maxShapes } = settings;
  const including = (value: number, values: number[]): number[] =>
    [...new Set([...values, value])].sort((a, b) => a - b);
  const [lookbacks, cuts] = [including(lookback, LOOKBACKS), including(maxShapes, CUTS)];
  const longest = Math.max(...lookbacks);
  // A run's bucket is the shortest lookback, in days, that includes it.
  const variants = await variantsSince(
    log,
    longest,
    now,
    "toInt32(ceil((toInt64({this_hour:UInt32}) - time) / 86400))",
  );
  const groups = await log.clickhouse.rows(group, {
    sql: `
      SELECT days, fate, if(fate = 'ranked', arrayFirst(size -> rank <= size, {cuts:Array(UInt32)}), 0) AS cut,
        countIf(place_in_project = 1) AS projects, count() AS shapes, sum(demand) AS runs, sum(longest_demand) AS longest_runs
      FROM (
        SELECT *, row_number() OVER (PARTITION BY days, fate ORDER BY ${BY_DEMAND}) AS rank
        FROM (
          SELECT *, row_number() OVER (PARTITION BY days, project_id ORDER BY ${BY_DEMAND}) AS place_in_project,
            multiIf(demand < {min_demand:UInt32}, 'below_min_demand',
              place_in_project > {per_project:UInt32}, 'over_project_limit', 'ranked') AS fate
          FROM (
            SELECT days, project_id, shape_id, sumIf(runs, bucket <= days) AS demand, sum(runs) AS longest_demand
            FROM (SELECT bucket, project_id, ${SHAPE_ID} AS shape_id, runs FROM (${variants.sql}))
            ARRAY JOIN {lookbacks:Array(UInt32)} AS days
            GROUP BY days, project_id, shape_id HAVING demand > 0
          )
        )
      )
      GROUP BY days, fate, cut`,
    params: {
      ...variants.params,
      this_hour: lookbackStart(0, now),
      lookbacks,
      cuts,
      min_demand: settings.WEB_ANALYTICS_WARMING_MIN_QUERY_COUNT,
      per_project: settings.WEB_ANALYTICS_WARMING_MAX_SHAPES_PER_PROJECT,
    },
    seconds: MAX_SCAN_SECONDS,
    settings: LOG_SCAN_SETTINGS,
  });

  const sum = (rows: Group[], key: Exclude<keyof Group, "fate">): number =>
    rows.reduce((total, row) => total + row[key], 0);
  const at = (days: number): Group[] => groups.filter((row) => row.days === days);
  const within = (rows: Group[], cut: number): Group[] => rows.filter((row) => row.cut > 0 && row.cut <= cut);
  const present = at(lookback);
  const totals = { runs: sum(present, "runs"), longest_runs: sum(at(longest), "runs") };
  const covered = (rows: Group[], of: keyof typeof totals = "runs"): Covered => ({
    projects: sum(rows, "projects"),
    shapes: sum(rows, "shapes"),
    demand_share: sum(rows, of) / (totals[of] || 1),
  });
  const lastUsefulCut = Math.max(...present.map((row) => row.cut));
  return {
    lookback_days: lookback,
    max_shapes: maxShapes,
    runs_in_longest_lookback: totals.longest_runs,
    runs: totals.runs,
    by_lookback: lookbacks.map((days) => ({ days, ...covered(within(at(days), maxShapes), "longest_runs") })),
    by_max_shapes: cuts
      .filter((cut) => cut <= lastUsefulCut || cut === maxShapes)
      .map((cut) => ({ max_shapes: cut, ...covered(within(present, cut)) })),
    left_out: [
      ...(["below_min_demand", "over_project_limit"] as const).map((reason) => ({
        reason,
        ...covered(present.filter((row) => row.fate === reason)),
      })),
      {
        reason: "below_cut",
        ...covered(present.filter((row) => row.fate === "ranked" && (row.cut === 0 || row.cut > maxShapes))),
      },
    ],
  };
}
