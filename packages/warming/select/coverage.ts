// What the selection would cover under other values of DAYS (the lookback) and MAX_SHAPES (the cut).

import type { Entry } from "../ingest/demand.ts";
import { requestsIn } from "../ingest/demand.ts";
import { lookbackStart } from "../ingest/spans.ts";
import type { WarmingSettings } from "../settings.ts";
import type { Fate, Priority } from "./cut.ts";
import { byPriority, fateOf, shapesOf } from "./cut.ts";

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

/** One project's variants, with their entries from `coverageStart` on. */
export type CoveredProject = { shape_id: string; variant_id: string; entries: Entry[] }[];

/** One shape under one lookback, or several of a project's shapes that were left out for the same reason. */
interface Tally extends Priority {
  fate: Fate;
  shapes: number;
  /** It holds its project's first shape, so it decides whether the project has any. */
  isFirst: boolean;
  /** The requests for the variants that it keeps: in this lookback, and in the longest. */
  warmable: number;
  longestWarmable: number;
}

function including(value: number, values: number[]): number[] {
  return [...new Set([...values, value])].sort((a, b) => a - b);
}

export function coverageStart({ DAYS }: WarmingSettings, now: Date): number {
  return lookbackStart(Math.max(DAYS, ...LOOKBACKS), now);
}

function sum<Item>(items: Item[], amount: (item: Item) => number | boolean): number {
  return items.reduce((total, item) => total + Number(amount(item)), 0);
}

/** A project's candidates one by one. The rest, which may be many one-offs, are added up for each reason. */
function talliesOf(project: CoveredProject, from: number, settings: WarmingSettings, longestFrom: number): Tally[] {
  const variants = project.map(({ shape_id, variant_id, entries }) => {
    const longest = requestsIn(entries, longestFrom);
    // Among variants of equal demand, the one that covers more is kept.
    return { shape_id, variant_id, demand: requestsIn(entries, from), isRecent: true, lastAsked: longest, longest };
  });
  const byFate = Map.groupBy(shapesOf(variants, settings), (shape) => fateOf(shape, settings));
  return [...byFate].flatMap(([fate, shapes]) =>
    (fate === "selected" ? shapes.map((shape) => [shape]) : [shapes]).map((some) => ({
      fate,
      shapes: some.length,
      isFirst: some[0]?.place === 1,
      isRecent: true,
      demand: sum(some, ({ demand }) => demand),
      warmable: sum(some, ({ kept }) => sum(kept, ({ demand }) => demand)),
      longestWarmable: sum(some, ({ kept }) => sum(kept, ({ longest }) => longest)),
    })),
  );
}

function covered(tallies: Tally[], requestsOf: (tally: Tally) => number, all: number): Covered {
  return {
    projects: sum(tallies, ({ isFirst }) => isFirst),
    shapes: sum(tallies, ({ shapes }) => shapes),
    demand_share: sum(tallies, requestsOf) / (all || 1),
  };
}

export async function measureCoverage(
  projects: Iterable<CoveredProject> | AsyncIterable<CoveredProject>,
  settings: WarmingSettings,
  now: Date,
): Promise<Coverage> {
  const { DAYS: lookback, MAX_SHAPES: maxShapes } = settings;
  const lookbacks = including(lookback, LOOKBACKS);
  const tallies = new Map(lookbacks.map((days) => [days, [] as Tally[]]));
  let most_shapes_a_project = 0;
  for await (const project of projects) {
    for (const [days, all] of tallies) {
      const own = talliesOf(project, lookbackStart(days, now), settings, coverageStart(settings, now));
      for (const tally of own) all.push(tally);
      const enough = sum(own, ({ fate, shapes }) => fate !== "below_min_demand" && shapes);
      if (days === lookback) most_shapes_a_project = Math.max(most_shapes_a_project, enough);
    }
  }

  const withFate = (days: number, wanted: Fate): Tally[] =>
    (tallies.get(days) ?? []).filter(({ fate }) => fate === wanted).sort(byPriority);
  const runsIn = (days: number): number => sum(tallies.get(days) ?? [], ({ demand }) => demand);
  const [runs, longestRuns] = [runsIn(lookback), runsIn(Math.max(...lookbacks))];
  const candidates = withFate(lookback, "selected");
  const leftOut = {
    below_min_demand: withFate(lookback, "below_min_demand"),
    over_project_limit: withFate(lookback, "over_project_limit"),
    below_cut: candidates.slice(maxShapes),
  };
  // A cut is of interest if the one before it leaves some candidate out.
  const cuts = including(maxShapes, CUTS).filter(
    (cut, index, all) => (all[index - 1] ?? 0) < candidates.length || cut === maxShapes,
  );
  return {
    lookback_days: lookback,
    max_shapes: maxShapes,
    runs_in_longest_lookback: longestRuns,
    runs,
    by_lookback: lookbacks.map((days) => ({
      days,
      ...covered(withFate(days, "selected").slice(0, maxShapes), ({ longestWarmable }) => longestWarmable, longestRuns),
    })),
    by_max_shapes: cuts.map((cut) => ({
      max_shapes: cut,
      ...covered(candidates.slice(0, cut), ({ warmable }) => warmable, runs),
    })),
    rare_variants_share: sum(candidates.slice(0, maxShapes), ({ demand, warmable }) => demand - warmable) / (runs || 1),
    most_shapes_a_project,
    left_out: (Object.keys(leftOut) as (keyof typeof leftOut)[]).map((reason) => ({
      reason,
      ...covered(leftOut[reason], ({ demand }) => demand, runs),
    })),
  };
}
