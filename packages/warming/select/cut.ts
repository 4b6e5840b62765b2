// Which shapes make the selection. The rule stands in SQL for the log, and in TypeScript for shapes that are in memory,
// such as a rehearsal's. rehearsal/twin.test.ts holds the two together.

import { tupleFields } from "../../runtime/clickhouse.ts";
import type { WarmingSettings } from "../settings.ts";
import type { SelectedProject } from "./shape.ts";

const VARIANTS_PER_SHAPE = 5;

/** The order of a selection, among shapes that are equally recent. */
export const BY_DEMAND = "demand DESC, project_id, shape_id";

export function cutParams(settings: WarmingSettings): Record<"min_demand" | "per_project" | "max_shapes", number> {
  return {
    min_demand: settings.MIN_QUERY_COUNT,
    per_project: settings.MAX_SHAPES_PER_PROJECT,
    max_shapes: settings.MAX_SHAPES,
  };
}

/**
 * Adds `place_in_project`, `fate` and `rank` to rows of `project_id`, `shape_id` and `demand`, separately for each
 * value of the column `within`. It takes the parameters of `cutParams`.
 */
export function withFate(shapes: string, within: string, order = BY_DEMAND): string {
  return `
    SELECT *, row_number() OVER (PARTITION BY ${within}, standing ORDER BY ${order}) AS rank,
      if(standing = 'ranked', if(rank <= {max_shapes:UInt32}, 'selected', 'below_cut'), standing) AS fate
    FROM (
      SELECT *, row_number() OVER (PARTITION BY ${within}, project_id ORDER BY ${order}) AS place_in_project,
        multiIf(demand < {min_demand:UInt32}, 'below_min_demand', place_in_project > {per_project:UInt32}, 'over_project_limit', 'ranked') AS standing
      FROM (${shapes})
    )`;
}

const KEPT = tupleFields("kept", ["demand"]);

/** Of an array of variants whose first element is their demand, most requested first: those that a shape keeps. */
export function keptVariants(sorted: string): string {
  const top = `arraySlice(${sorted}, 1, ${VARIANTS_PER_SHAPE})`;
  return `arrayFilter((kept, place) -> place = 1 OR ${KEPT.demand} >= {min_demand:UInt32}, ${top}, arrayEnumerate(${top}))`;
}

export const FATES = ["below_min_demand", "over_project_limit", "below_cut", "selected"] as const;
export type Fate = (typeof FATES)[number];

/** `place` is a shape's among its project's, and `rank` among all that are within the first two limits. Both are from 1. */
export function fateOf(
  { demand, place, rank }: Record<"demand" | "place" | "rank", number>,
  settings: WarmingSettings,
): Fate {
  if (demand < settings.MIN_QUERY_COUNT) return "below_min_demand";
  if (place > settings.MAX_SHAPES_PER_PROJECT) return "over_project_limit";
  return rank > settings.MAX_SHAPES ? "below_cut" : "selected";
}

/** Of a shape's variants, most requested first: those that it keeps. */
export function keptOf<Variant extends { demand: number }>(sorted: Variant[], settings: WarmingSettings): Variant[] {
  return sorted
    .slice(0, VARIANTS_PER_SHAPE)
    .filter(({ demand }, place) => place === 0 || demand >= settings.MIN_QUERY_COUNT);
}

/** Applies today's limits to a project of a selection that may have been made under others. */
export function withinLimits(project: SelectedProject, settings: WarmingSettings): SelectedProject {
  const shapes = project.shapes
    .filter((shape) => fateOf(shape, settings) === "selected")
    .map((shape) => ({ ...shape, variants: keptOf(shape.variants, settings) }));
  return { ...project, shapes };
}
