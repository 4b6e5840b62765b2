// Plays a log against a model of the cache, with a pass each hour that knows only its own past.

import { isWithheld, withinBudget } from "../forecast/budget.ts";
import type { Model } from "../forecast/chance.ts";
import { forecastAt } from "../forecast/chance.ts";
import type { Judgement, KnownVariant } from "../forecast/due.ts";
import { judge, turnOf } from "../forecast/due.ts";
import { hourOf } from "../forecast/history.ts";
import type { SampledProject } from "../forecast/learn.ts";
import { learn, SAMPLED_PROJECTS } from "../forecast/learn.ts";
import { passAfter } from "../forecast/timing.ts";
import { cutParams, VARIANTS_PER_SHAPE } from "../selection/cut.ts";
import type { WarmingSettings } from "../settings.ts";
import type { LoggedVariant, ModelledProject, ModelledVariant, Tally } from "./cache-model.ts";
import { forgetBefore, modelCache } from "./cache-model.ts";

export interface Rehearsal {
  log: LoggedVariant[];
  hitsSeen: boolean;
  /** Passes are made, and waiting is counted, between these. */
  from: number;
  until: number;
  /** With hits seen, the history does not depend on the policy, so policies can share what is learnt. */
  models: Map<number, Model>;
  /** A stage learns with each selection. To be quicker, a rehearsal may wait this many seconds. */
  learnEvery?: number;
}

export interface Observer {
  onSelection?(time: number): void;
  onJudged?(time: number, variant: LoggedVariant, judgement: Judgement): void;
  onWarm?(time: number, variant: LoggedVariant): void;
}

type Selected = Map<ModelledProject, (KnownVariant & { variant: ModelledVariant })[]>;

/** The cut of selection/cut.ts, over the modelled log, which no ClickHouse holds. A test keeps the two alike. */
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
          variant,
          history: variant.history,
          demand: variant.requests.length,
          is_top: place === 0,
        }))
        .filter(({ is_top, demand }) => is_top || demand >= min_demand),
    );
  return Map.groupBy(kept, ({ variant }) => variant.project);
}

/** A project's offset is a hash of its id, so those with the least are an even sample. */
function sampleOf(projects: ModelledProject[]): SampledProject[] {
  return projects
    .filter(({ asked }) => asked.length)
    .sort((a, b) => a.offset - b.offset)
    .slice(0, SAMPLED_PROJECTS)
    .map(({ project_id, asked, variants }) => ({
      project_id,
      asked,
      variants: variants
        .filter(({ history }) => history.asked.length)
        .map(({ history }) => ({ ...history, weight: 1 })),
    }));
}

/** With warming off, what users wait for by themselves. */
export function rehearse(
  { log, hitsSeen, from, until, models, learnEvery = 0 }: Rehearsal,
  settings: WarmingSettings,
  observer: Observer = {},
): Tally & { over_budget: number } {
  const { WEB_ANALYTICS_WARMING_FRESH_SECONDS: fresh, WEB_ANALYTICS_WARMING_MIN_CHANCE: minChance } = settings;
  const cache = modelCache(log, fresh, hitsSeen, from);
  let selected: Selected = new Map();
  let model = learn([], from, fresh, hitsSeen);
  let [selectedAt, learntAt, overBudget] = [-Infinity, -Infinity, 0];

  const first = passAfter(from);
  for (let now = first; settings.WEB_ANALYTICS_WARMING_ENABLED && now <= until; now += 3600) {
    const hour = hourOf(now) * 3600;
    if (hour - selectedAt >= settings.WEB_ANALYTICS_WARMING_SELECTION_TTL_SECONDS) {
      cache.advance(hour);
      forgetBefore(cache.projects, hour - settings.WEB_ANALYTICS_WARMING_DAYS * 86_400);
      [selected, selectedAt] = [selectModelled(cache.projects, settings), hour];
      observer.onSelection?.(hour);
      if (minChance && hour - learntAt >= learnEvery) {
        model = models.get(hour) ?? learn(sampleOf(cache.projects), hour, fresh, hitsSeen, model);
        if (hitsSeen) models.set(hour, model);
        learntAt = hour;
      }
    }
    cache.advance(now);

    const forecast = forecastAt(model, now);
    const due: (Pick<Judgement, "worth" | "cost_ms"> & { variant: ModelledVariant })[] = [];
    for (const [{ asked, offset }, kept] of selected) {
      const turn = turnOf(forecast, now, asked, offset, true);
      for (const known of kept) {
        known.last_warm =
          known.variant.withheldUntil > now ? { fresh_until: known.variant.withheldUntil, ms: 0 } : undefined;
        const judgement = judge(known, turn, settings);
        observer.onJudged?.(turn.start, known.variant.logged, judgement);
        if (judgement.reason === "due")
          due.push({ worth: judgement.worth, cost_ms: judgement.cost_ms, variant: known.variant });
      }
    }
    const afforded = withinBudget(due, settings.WEB_ANALYTICS_WARMING_BUDGET_SECONDS);
    overBudget += due.length - afforded.length;
    for (const { variant, cost_ms } of afforded) {
      const time = now + variant.project.offset;
      if (time > until) continue;
      if (isWithheld(String(now - first), variant.logged.variant_id, settings.WEB_ANALYTICS_WARMING_HOLDOUT_SHARE)) {
        variant.withheldUntil = time + fresh;
      } else {
        variant.planned = { time, ms: cost_ms };
        observer.onWarm?.(time, variant.logged);
      }
    }
  }
  cache.advance(until);
  return { ...cache.tally, over_budget: overBudget };
}
