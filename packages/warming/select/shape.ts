// What a selection holds.

import * as z from "zod";
import { moveDates } from "../application/dates.ts";
import { dayOf, times, variantHistory } from "../forecast/history.ts";
import type { WarmingSettings } from "../settings.ts";
import { fateOf, keptOf } from "./cut.ts";

const variant = z.object({
  variant_id: z.string(),
  demand: z.int(),
  /** JSON text. */
  query: z.string(),
  /** If its dates move, the UTC day for which `query` has them. Otherwise 0. */
  dated_on: z.int().default(0),
  history: variantHistory,
});
export type Variant = z.infer<typeof variant>;

const shape = z.object({
  shape_id: z.string(),
  /** In the whole selection, and in its project, from 1. */
  rank: z.int(),
  place: z.int(),
  demand: z.int(),
  /** Most requested first. */
  variants: z.array(variant).min(1),
});
export type Shape = z.infer<typeof shape>;

/** Some or all of a project's shapes, and when any of its queries, selected or not, was asked for. */
export const selectedProject = z.object({ project_id: z.string(), asked: times, shapes: z.array(shape) });
export type SelectedProject = z.infer<typeof selectedProject>;

/** With the texts that the application would send at this time. `dates` is the profile's. */
export function asOf(project: SelectedProject, dates: string[], time: number): SelectedProject {
  const today = dayOf(time);
  const move = (one: Variant): Variant =>
    one.dated_on ? { ...one, query: moveDates(one.query, dates, one.dated_on, today), dated_on: today } : one;
  return { ...project, shapes: project.shapes.map((one) => ({ ...one, variants: one.variants.map(move) })) };
}

/** Applies today's limits to a project of a selection that may have been made under others. */
export function withinLimits(project: SelectedProject, settings: WarmingSettings): SelectedProject {
  const shapes = project.shapes
    .filter((one) => fateOf(one, settings) === "selected")
    .map((one) => ({ ...one, variants: keptOf(one.variants, settings) }));
  return { ...project, shapes };
}

/** A shape as users see it listed, with its most requested variant. */
export interface ListedShape {
  project_id: string;
  shape_id: string;
  rank: number;
  demand: number;
  query: string;
}

export function listShapes({ project_id, shapes }: SelectedProject): ListedShape[] {
  return shapes.map(({ shape_id, rank, demand, variants }) => ({
    project_id,
    shape_id,
    rank,
    demand,
    query: variants[0]?.query ?? "",
  }));
}

export interface ChosenShape extends Shape {
  project_id: string;
  project_asked: number[];
}
