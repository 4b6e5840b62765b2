// Which shapes make the selection. A stage, `coverage` and a replay all go by these rules.

import type { WarmingSettings } from "../settings.ts";

const VARIANTS_PER_SHAPE = 5;

/** What a variant or a shape is ranked by. */
export interface Priority {
  /** Its requests, in all the days that the selection counts (see forecast/memory.ts). */
  demand: number;
  /** It was asked for or warmed within the last DAYS. All others rank after those that were. */
  isRecent: boolean;
}

export interface Demanded extends Priority {
  shape_id: string;
  variant_id: string;
  lastAsked: number;
}

interface PlacedShape<Variant> extends Priority {
  shape_id: string;
  /** Among its project's, from 1. */
  place: number;
  /** The variants that it keeps if it is selected, most requested first. */
  kept: Variant[];
}

export function byPriority(a: Priority, b: Priority): number {
  return Number(b.isRecent) - Number(a.isRecent) || b.demand - a.demand;
}

function byText(a: string, b: string): number {
  return Number(a > b) - Number(a < b);
}

/** One project's shapes that have a request, in the selection's order. Those under MIN_QUERY_COUNT come last. */
export function shapesOf<Variant extends Demanded>(
  variants: Variant[],
  settings: WarmingSettings,
): PlacedShape<Variant>[] {
  const byShape = Map.groupBy(
    variants.filter(({ demand }) => demand > 0),
    ({ shape_id }) => shape_id,
  );
  const shapes = Array.from(byShape, ([shape_id, own]) => {
    own.sort((a, b) => byPriority(a, b) || b.lastAsked - a.lastAsked || byText(b.variant_id, a.variant_id));
    const demand = own.reduce((sum, variant) => sum + variant.demand, 0);
    return { shape_id, demand, isRecent: own.some(({ isRecent }) => isRecent), kept: keptOf(own, settings) };
  });
  const isRare = ({ demand }: Priority): number => Number(demand < settings.MIN_QUERY_COUNT);
  return shapes
    .sort((a, b) => isRare(a) - isRare(b) || byPriority(a, b) || byText(a.shape_id, b.shape_id))
    .map((shape, index) => ({ ...shape, place: index + 1 }));
}

/** Takes the whole fleet's candidates, and gives each one's rank, from 1. Among equals the earlier wins. */
export function ranksOf(candidates: Priority[]): Int32Array {
  const inOrder = [...candidates.keys()].sort((a, b) =>
    byPriority(candidates[a] as Priority, candidates[b] as Priority),
  );
  const ranks = new Int32Array(candidates.length);
  for (const [place, index] of inOrder.entries()) ranks[index] = place + 1;
  return ranks;
}

export type Fate = "below_min_demand" | "over_project_limit" | "below_cut" | "selected";

/** A shape with no `rank` yet is taken to be first. So "selected" then says that it is a candidate. */
export function fateOf(
  { demand, place, rank = 1 }: { demand: number; place: number; rank?: number },
  settings: WarmingSettings,
): Fate {
  if (demand < settings.MIN_QUERY_COUNT) return "below_min_demand";
  if (place > settings.MAX_SHAPES_PER_PROJECT) return "over_project_limit";
  return rank > settings.MAX_SHAPES ? "below_cut" : "selected";
}

/** One project's shapes that only the fleet's MAX_SHAPES can still leave out. */
export function candidatesOf<Variant extends Demanded>(
  variants: Variant[],
  settings: WarmingSettings,
): PlacedShape<Variant>[] {
  return shapesOf(variants, settings).filter((shape) => fateOf(shape, settings) === "selected");
}

/** Of a shape's variants, most requested first: those that it keeps. */
export function keptOf<Variant extends { demand: number }>(sorted: Variant[], settings: WarmingSettings): Variant[] {
  return sorted
    .slice(0, VARIANTS_PER_SHAPE)
    .filter(({ demand }, place) => place === 0 || demand >= settings.MIN_QUERY_COUNT);
}

/** A sample of the projects is given its share of the limits that hold for the whole fleet. */
export function scaledTo<Settings extends WarmingSettings>(share: number, settings: Settings): Settings {
  return {
    ...settings,
    MAX_SHAPES: Math.ceil(settings.MAX_SHAPES * share),
    BUDGET_SECONDS: settings.BUDGET_SECONDS * share,
    MAX_REQUESTS: Math.ceil(settings.MAX_REQUESTS * share),
  };
}
