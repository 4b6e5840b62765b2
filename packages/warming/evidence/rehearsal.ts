// Plays a log against a model of the cache, with a pass each hour that knows only its own past.

import type { Model } from "../forecast/chance.ts";
import type { Judgement, KnownVariant } from "../forecast/due.ts";
import { BUCKET, hourOf } from "../forecast/history.ts";
import { holdoutShare } from "../forecast/holdout.ts";
import { learn } from "../forecast/learn.ts";
import type { KnownProject, PlannedWarm } from "../forecast/plan.ts";
import { planWarms } from "../forecast/plan.ts";
import type { SampledProject } from "../forecast/sample.ts";
import { SAMPLED_PROJECTS, sampleProject } from "../forecast/sample.ts";
import { PASS_PERIOD, passAfter } from "../forecast/timing.ts";
import { cutParams, VARIANTS_PER_SHAPE } from "../selection/cut.ts";
import type { WarmingSettings } from "../settings.ts";
import type { LoggedVariant, ModelledProject, ModelledVariant, OnRequest, Played } from "./cache-model.ts";
import { forgetBefore, modelCache } from "./cache-model.ts";

export interface Rehearsal {
  log: LoggedVariant[];
  /** The share of the fleet that `log` is, if it is a sample. */
  share?: number;
  hitsSeen: boolean;
  /** How many seconds most results last. */
  life: number;
  /** Passes are made between these. */
  from: number;
  until: number;
  /** With hits seen, the history does not depend on the policy, so policies can share what is learnt. */
  models: Map<number, Model>;
  /** A stage learns with each selection. To be quicker, a rehearsal may wait this many seconds. */
  learnEvery?: number;
  /** Whether each warm is to have its `read_chance`. */
  forecastsReads?: boolean;
}

export interface Observer {
  onSelection?(time: number): void;
  onRequest?: OnRequest;
  onJudged?(time: number, variant: LoggedVariant, judgement: Judgement): void;
  onWarm?(time: number, variant: LoggedVariant, warm: PlannedWarm): void;
}

type SelectedVariant = KnownVariant & { modelled: ModelledVariant };
type Selected = (Omit<KnownProject, "variants"> & { variants: SelectedVariant[] })[];

/**
 * Selects as the SQL of selection/cut.ts does. That SQL cannot be used here, since a rehearsal's warms change which
 * requests would have been logged, and no ClickHouse holds that log. A test keeps the two alike.
 */
export function selectModelled(projects: ModelledProject[], settings: WarmingSettings): Selected {
  const { min_demand, per_project, max_shapes } = cutParams(settings);
  const order = (a: string, b: string): number => Number(a > b) - Number(a < b);
  const shapes = projects.flatMap((project) =>
    [
      ...Map.groupBy(
        project.variants.filter(({ requests }) => requests.length),
        ({ logged }) => logged.shape_id,
      ),
    ]
      .map(([id, variants]) => ({
        id,
        project,
        variants,
        demand: variants.reduce((sum, { requests }) => sum + requests.length, 0),
      }))
      .filter(({ demand }) => demand >= min_demand)
      .sort((a, b) => b.demand - a.demand || order(a.id, b.id))
      .slice(0, per_project),
  );
  const kept = shapes
    .sort((a, b) => b.demand - a.demand || order(a.project.project_id, b.project.project_id))
    .slice(0, max_shapes)
    .flatMap(({ variants }) =>
      variants
        .sort((a, b) => b.requests.length - a.requests.length || (b.requests.at(-1) ?? 0) - (a.requests.at(-1) ?? 0))
        .slice(0, VARIANTS_PER_SHAPE)
        .map((variant, place) => ({
          modelled: variant,
          variant_id: variant.logged.variant_id,
          life: variant.logged.life,
          moves: variant.logged.dated_on > 0,
          history: variant.history,
          demand: variant.requests.length,
          is_top: place === 0,
        }))
        .filter(({ is_top, demand }) => is_top || demand >= min_demand),
    );
  return [...Map.groupBy(kept, ({ modelled }) => modelled.project)].map(([{ project_id, asked }, variants]) => ({
    project_id,
    asked,
    variants,
  }));
}

/** The projects and their variants are in the order of their draws, as a stage's read of the log gives them. */
export function sampleModelled(projects: ModelledProject[]): SampledProject[] {
  return projects
    .filter(({ asked }) => asked.length)
    .slice(0, SAMPLED_PROJECTS)
    .map(({ asked, variants }) =>
      sampleProject(
        asked,
        variants
          .filter(({ history }) => history.asked.length)
          .map(({ history, logged }) => ({ asked: history.asked, warmed: history.warmed, draw: logged.draw })),
      ),
    );
}

/**
 * Plays the log hour by hour through a modelled cache, and plans each hour's warms as a stage would. With warming off
 * in the settings nothing is warmed, which gives what the cache achieves alone.
 */
export async function rehearse(
  { log, share = 1, hitsSeen, life, from, until, models, learnEvery = 0, forecastsReads = false }: Rehearsal,
  settings: WarmingSettings,
  { onSelection, onRequest, onJudged, onWarm }: Observer = {},
): Promise<Played & { over_budget: number }> {
  const cache = modelCache(log, hitsSeen, onRequest);
  let selected: Selected = [];
  let variants: SelectedVariant[] = [];
  let model = learn({ sample: [], hitsSeen }, from, life);
  let [selectedAt, learntAt, overBudget] = [-Infinity, -Infinity, 0];

  function select(hour: number): void {
    cache.advance(hour);
    forgetBefore(cache.projects, hour - settings.DAYS * 86_400);
    selected = selectModelled(cache.projects, settings);
    selectedAt = hour;
    variants = selected.flatMap((project) => project.variants);
    onSelection?.(hour);
    if (!settings.MIN_CHANCE || hour - learntAt < learnEvery) return;
    model = models.get(hour) ?? learn({ sample: sampleModelled(cache.projects), hitsSeen }, hour, life, model);
    if (hitsSeen) models.set(hour, model);
    learntAt = hour;
  }

  const isWarming = settings.WARMING_ENABLED && life > 0;
  for (let now = passAfter(from); isWarming && now < until; now += PASS_PERIOD) {
    const hour = hourOf(now) * BUCKET;
    if (hour - selectedAt >= settings.SELECTION_TTL_SECONDS) select(hour);
    cache.advance(now);

    const plan = await planWarms([selected], {
      kind: "scheduled",
      now,
      model,
      settings,
      holdoutShare: holdoutShare({ projects: selected.length / share, hitsSeen, life }, settings),
      forecastsReads,
      onJudged:
        onJudged && ((known, judgement) => onJudged(now, (known as SelectedVariant).modelled.logged, judgement)),
    });
    // Just after the plan, so that a request in the very second of planning is still served by the last pass's result.
    const sentAt = now + 1;
    for (const warm of plan) {
      const variant = variants[warm.index] as SelectedVariant;
      if (warm.fate === "spare") overBudget++;
      if (warm.fate === "fits") {
        cache.warm(variant.modelled, sentAt);
        onWarm?.(sentAt, variant.modelled.logged, warm);
      }
    }
  }
  return { ...cache.finish(until), over_budget: overBudget };
}
