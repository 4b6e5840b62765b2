import * as z from "zod";
import { tupleFields } from "../../runtime/clickhouse.ts";
import { wholeNumber } from "../../runtime/json.ts";
import { SHAPE_ID, variantsSince } from "../ingest/counts.ts";
import { ENTRY } from "../ingest/entries.ts";
import { LOG_READ_SETTINGS, MAX_READ_SECONDS } from "../ingest/query-log.ts";
import type { Reader } from "../ingest/reader.ts";
import { lookbackStart } from "../ingest/spans.ts";
import type { WarmingSettings } from "../settings.ts";
import { cutParams, FATES, type Fate, keptVariants, withFate } from "./cut.ts";

const LOOKBACKS = [1, 2, 3, 7, 14, 30];
const CUTS = [10, 30, 100, 300, 1000, 3000, 10_000, 20_000, 50_000, 100_000, 200_000, 400_000, 1_000_000];

export interface Covered {
  projects: number;
  shapes: number;
  demand_share: number;
}

export interface Coverage {
  lookback_days: number;
  max_shapes: number;
  /** All requests in the longest lookback. `by_lookback` gives shares of these, so that its rows can be compared. */
  runs_in_longest_lookback: number;
  /** All requests in the present lookback. The other shares are of these. */
  runs: number;
  by_lookback: ({ days: number } & Covered)[];
  by_max_shapes: ({ max_shapes: number } & Covered)[];
  /** Requests for a selected shape, in a variant that is too rare to be warmed. No other share includes them. */
  rare_variants_share: number;
  /** The most shapes that one project has with the minimum demand. */
  most_shapes_a_project: number;
  /** `projects` counts those that this leaves with no shape at all. */
  left_out: ({ reason: Exclude<Fate, "selected"> } & Covered)[];
}

const group = z.object({
  days: wholeNumber,
  fate: z.enum(FATES),
  /** For ranked shapes, the smallest cut that takes them in; 0 past every cut. */
  cut: wholeNumber,
  projects: wholeNumber,
  shapes: wholeNumber,
  last_place: wholeNumber,
  /** Requests in this lookback: all, and those for a variant that its shape would keep. */
  requests: wholeNumber,
  warmable: wholeNumber,
  /** Requests for such a variant in the longest lookback. */
  longest_warmable: wholeNumber,
});
type Group = z.infer<typeof group>;

/** A variant's requests in one lookback, and in the longest. */
const ONE = tupleFields("one", ["requests", "longestRequests"]);

/** What the selection would cover under other lookbacks and cuts, from one pass over the log or the rollup. */
export async function measureCoverage(reader: Reader, settings: WarmingSettings, now: Date): Promise<Coverage> {
  const { DAYS: lookback, MAX_SHAPES: maxShapes } = settings;
  const including = (value: number, values: number[]): number[] =>
    [...new Set([...values, value])].sort((a, b) => a - b);
  const [lookbacks, cuts] = [including(lookback, LOOKBACKS), including(maxShapes, CUTS)];
  const longest = Math.max(...lookbacks);
  const variants = `
    SELECT days, project_id, shape_hash, requests AS longest_requests,
      arraySum(entry -> if(${ENTRY.last} >= {this_hour:UInt32} - days * 86400, ${ENTRY.count}, 0), by_users) AS in_lookback
    FROM (${await variantsSince(reader, lookbackStart(longest, now), now)}) ARRAY JOIN {lookbacks:Array(UInt32)} AS days`;
  const shapes = `
    SELECT days, project_id, ${SHAPE_ID} AS shape_id, sum(in_lookback) AS demand,
      arrayReverseSort(groupArrayIf((in_lookback, longest_requests), in_lookback > 0)) AS sorted
    FROM (${variants}) GROUP BY days, project_id, shape_id HAVING demand > 0`;
  const groups = await reader.clickhouse.rows(group, {
    sql: `
      SELECT days, fate, if(fate IN ('selected', 'below_cut'), arrayFirst(size -> rank <= size, {cuts:Array(UInt32)}), 0) AS cut,
        countIf(place_in_project = 1) AS projects, count() AS shapes, max(place_in_project) AS last_place, sum(demand) AS requests,
        sum(arraySum(one -> ${ONE.requests}, kept_variants)) AS warmable, sum(arraySum(one -> ${ONE.longestRequests}, kept_variants)) AS longest_warmable
      FROM (SELECT *, ${keptVariants("sorted")} AS kept_variants FROM (${withFate(shapes, "days")}))
      GROUP BY days, fate, cut`,
    params: { ...cutParams(settings), this_hour: lookbackStart(0, now), lookbacks, cuts },
    seconds: MAX_READ_SECONDS,
    settings: LOG_READ_SETTINGS,
  });

  const sum = (rows: Group[], key: Exclude<keyof Group, "fate">): number =>
    rows.reduce((total, row) => total + row[key], 0);
  const at = (days: number): Group[] => groups.filter((row) => row.days === days);
  const within = (rows: Group[], cut: number): Group[] => rows.filter((row) => row.cut > 0 && row.cut <= cut);
  const present = at(lookback);
  const [total, longestTotal] = [sum(present, "requests"), sum(at(longest), "requests")];
  const covered = (rows: Group[], of: "requests" | "warmable" | "longest_warmable"): Covered => ({
    projects: sum(rows, "projects"),
    shapes: sum(rows, "shapes"),
    demand_share: sum(rows, of) / ((of === "longest_warmable" ? longestTotal : total) || 1),
  });
  const selected = present.filter((row) => row.fate === "selected");
  const lastUsefulCut = Math.max(...present.map((row) => row.cut));
  return {
    lookback_days: lookback,
    max_shapes: maxShapes,
    runs_in_longest_lookback: longestTotal,
    runs: total,
    by_lookback: lookbacks.map((days) => ({ days, ...covered(within(at(days), maxShapes), "longest_warmable") })),
    by_max_shapes: cuts
      .filter((cut) => cut <= lastUsefulCut || cut === maxShapes)
      .map((cut) => ({ max_shapes: cut, ...covered(within(present, cut), "warmable") })),
    rare_variants_share: (sum(selected, "requests") - sum(selected, "warmable")) / (total || 1),
    most_shapes_a_project: Math.max(0, ...present.map((row) => (row.fate === "below_min_demand" ? 0 : row.last_place))),
    left_out: FATES.filter((fate) => fate !== "selected").map((reason) => ({
      reason,
      ...covered(
        present.filter((row) => row.fate === reason),
        "requests",
      ),
    })),
  };
}
