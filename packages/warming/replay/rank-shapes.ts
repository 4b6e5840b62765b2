// The selection, made in memory. A rehearsal's warms change which requests would have been logged, and no ClickHouse
// holds that log.

import { SECOND } from "../../runtime/time.ts";
import { lookbackStart } from "../ingest/spans.ts";
import type { Trace } from "../ingest/trace.ts";
import { isOfUser } from "../ingest/trace.ts";
import type { Coverage } from "../select/coverage.ts";
import type { Fate } from "../select/cut.ts";
import { FATES, fateOf, keptOf } from "../select/cut.ts";
import type { WarmingSettings } from "../settings.ts";

export interface Demanded {
  project_id: string;
  shape_id: string;
  variant_id: string;
  /** Its requests as far back as the selection remembers, and the time of the last. */
  demand: number;
  lastAsked: number;
  /** It was asked for or warmed within the lookback. */
  isRecent: boolean;
}

export interface RankedShape<Variant> {
  project_id: string;
  shape_id: string;
  demand: number;
  /** Among its project's, from 1. */
  place: number;
  fate: Fate;
  /** The variants that it keeps if it is selected, most requested first. */
  kept: Variant[];
}

function byText(a: string, b: string): number {
  return Number(a > b) - Number(a < b);
}

function byDemand(a: Pick<Demanded, "demand" | "isRecent">, b: Pick<Demanded, "demand" | "isRecent">): number {
  return Number(b.isRecent) - Number(a.isRecent) || b.demand - a.demand;
}

/** Every shape that has a request, in the selection's order. */
export function rankShapes<Variant extends Demanded>(
  variants: Variant[],
  settings: WarmingSettings,
): RankedShape<Variant>[] {
  const asked = variants.filter(({ demand }) => demand > 0);
  const shapes = [...Map.groupBy(asked, ({ project_id }) => project_id)].flatMap(([project_id, ofProject]) =>
    [...Map.groupBy(ofProject, ({ shape_id }) => shape_id)].map(([shape_id, own]) => ({
      project_id,
      shape_id,
      demand: own.reduce((sum, { demand }) => sum + demand, 0),
      isRecent: own.some(({ isRecent }) => isRecent),
      own: own.sort((a, b) => byDemand(a, b) || b.lastAsked - a.lastAsked || byText(b.variant_id, a.variant_id)),
    })),
  );
  shapes.sort((a, b) => byDemand(a, b) || byText(a.project_id, b.project_id) || byText(a.shape_id, b.shape_id));

  const places = new Map<string, number>();
  let rank = 1;
  return shapes.map(({ project_id, shape_id, demand, own }) => {
    const place = (places.get(project_id) ?? 0) + 1;
    places.set(project_id, place);
    const fate = fateOf({ demand, place, rank }, settings);
    if (fate === "selected") rank++;
    return { project_id, shape_id, demand, place, fate, kept: keptOf(own, settings) };
  });
}

/** A sample is given its share of the limits that hold for the whole fleet. */
export function scaledTo(share: number, settings: WarmingSettings): WarmingSettings {
  return {
    ...settings,
    MAX_SHAPES: Math.ceil(settings.MAX_SHAPES * share),
    BUDGET_SECONDS: settings.BUDGET_SECONDS * share,
    MAX_REQUESTS: Math.ceil(settings.MAX_REQUESTS * share),
  };
}

/** What the selection's limits leave out of the last lookback. The command `coverage` counts the same over the whole log. */
export interface LeftOutByLimits
  extends Pick<Coverage, "lookback_days" | "runs" | "left_out" | "rare_variants_share" | "most_shapes_a_project"> {
  selected_shapes: number;
}

export function leftOutByLimits({ variants, until, share }: Trace, settings: WarmingSettings): LeftOutByLimits {
  const from = lookbackStart(settings.DAYS, new Date(until * SECOND));
  const demanded = variants.map(({ project_id, shape_id, variant_id, rows }) => {
    const times = rows
      .filter(isOfUser)
      .map(([time]) => time)
      .filter((time) => time >= from);
    return { project_id, shape_id, variant_id, demand: times.length, lastAsked: times.at(-1) ?? 0, isRecent: true };
  });
  const shapes = rankShapes(demanded, scaledTo(share, settings));
  const withFate = (wanted: Fate): typeof shapes => shapes.filter(({ fate }) => fate === wanted);
  const demandOf = (some: { demand: number }[]): number => some.reduce((sum, { demand }) => sum + demand, 0);
  const inFleet = (count: number): number => Math.round(count / share);
  const [selected, all] = [withFate("selected"), demandOf(shapes)];
  return {
    lookback_days: settings.DAYS,
    runs: inFleet(all),
    selected_shapes: inFleet(selected.length),
    rare_variants_share: (demandOf(selected) - demandOf(selected.flatMap(({ kept }) => kept))) / (all || 1),
    most_shapes_a_project: shapes.reduce(
      (most, { fate, place }) => (fate === "below_min_demand" ? most : Math.max(most, place)),
      0,
    ),
    left_out: FATES.filter((fate) => fate !== "selected").map((reason) => ({
      reason,
      projects: inFleet(withFate(reason).filter(({ place }) => place === 1).length),
      shapes: inFleet(withFate(reason).length),
      demand_share: demandOf(withFate(reason)) / (all || 1),
    })),
  };
}
