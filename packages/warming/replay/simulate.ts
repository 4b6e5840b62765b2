// Replays a log against a model of the cache, with a pass each hour that knows only its own past.

import { DAY_SECONDS, HOUR_SECONDS } from "../../runtime/time.ts";
import type { Model } from "../forecast/chance.ts";
import type { Judgement, KnownVariant } from "../forecast/due.ts";
import { hourOf } from "../forecast/history.ts";
import { learn } from "../forecast/learn.ts";
import { memoryDays } from "../forecast/memory.ts";
import type { SampledProject } from "../forecast/sample.ts";
import { sampledAmong, sampleProject } from "../forecast/sample.ts";
import { PASS_PERIOD, passAfter } from "../forecast/timing.ts";
import { candidatesOf, ranksOf, scaledTo } from "../select/cut.ts";
import type { KnownProject, PlannedWarm } from "../send/plan.ts";
import { planWarms } from "../send/plan.ts";
import type { WarmingSettings } from "../settings.ts";
import type { LoggedVariant, ModelledProject, ModelledVariant, OnRequest, Simulated } from "./cache-model.ts";
import { forgetBefore, modelCache } from "./cache-model.ts";
import type { Replay } from "./replay.ts";

export interface Simulating {
  /** With hits seen, the history does not depend on the policy, so policies can share what is learnt. */
  models?: Map<number, Model>;
  /** A stage learns with each selection. To be quicker, a replay may wait this many seconds. */
  learnEvery?: number;
  /** Whether each warm is to have its `read_chance`. */
  forecastsReads?: boolean;
  onRequest?: OnRequest;
  onJudged?(time: number, variant: LoggedVariant, judgement: Judgement): void;
  onWarm?(time: number, variant: LoggedVariant, warm: PlannedWarm): void;
}

type SelectedVariant = KnownVariant & { modelled: ModelledVariant };
type Selected = (Omit<KnownProject, "variants"> & { variants: SelectedVariant[] })[];

/** `lookback` is when the last DAYS began. */
export function selectModelled(projects: ModelledProject[], settings: WarmingSettings, lookback: number): Selected {
  const candidates = projects.flatMap(({ variants }) => {
    const demanded = variants.map((modelled) => {
      const { requests, history, logged } = modelled;
      const lastAsked = requests.at(-1) ?? 0;
      const isRecent = Math.max(lastAsked, history.warmed.at(-1) ?? 0) >= lookback;
      const { shape_id, variant_id } = logged;
      return { shape_id, variant_id, demand: requests.length, lastAsked, isRecent, modelled };
    });
    return candidatesOf(demanded, settings);
  });
  const ranks = ranksOf(candidates);
  const kept = candidates
    .filter((_, index) => (ranks[index] as number) <= settings.MAX_SHAPES)
    .flatMap((shape) =>
      shape.kept.map(({ modelled, variant_id, demand }, place) => ({
        modelled,
        variant_id,
        ttl: modelled.logged.ttl,
        moves: modelled.logged.moves,
        clock: modelled.logged.clock,
        history: modelled.history,
        demand,
        is_top: place === 0,
      })),
    );
  return [...Map.groupBy(kept, ({ modelled }) => modelled.project)].map(([{ project_id, asked }, variants]) => ({
    project_id,
    asked,
    variants,
  }));
}

export function sampleModelled(projects: ModelledProject[]): SampledProject[] {
  const inSample = sampledAmong(projects.filter(({ asked }) => asked.length).map(({ project_id }) => project_id));
  return projects
    .filter(({ project_id }) => inSample.has(project_id))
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
 * Replays the log hour by hour through a modelled cache, and plans each hour's warms as a stage would. With warming off
 * in the settings nothing is warmed, which gives what the cache achieves alone.
 */
export async function simulate(
  { log, share, hitsSeen, ttl, from, until }: Replay,
  ofFleet: WarmingSettings,
  { models, learnEvery = 0, forecastsReads = false, onRequest, onJudged, onWarm }: Simulating = {},
): Promise<Simulated & { over_budget: number }> {
  const settings = scaledTo(share, ofFleet);
  const cache = modelCache(log, hitsSeen, onRequest);
  let selected: Selected = [];
  let variants: SelectedVariant[] = [];
  let model = learn({ sample: [], hitsSeen }, from, ttl);
  let [selectedAt, learntAt, overBudget] = [-Infinity, -Infinity, 0];

  function select(hour: number): void {
    cache.advance(hour);
    forgetBefore(cache.projects, hour - memoryDays(settings, hitsSeen) * DAY_SECONDS);
    selected = selectModelled(cache.projects, settings, hour - settings.DAYS * DAY_SECONDS);
    selectedAt = hour;
    variants = selected.flatMap((project) => project.variants);
    if (!settings.MIN_CHANCE || hour - learntAt < learnEvery) return;
    model = models?.get(hour) ?? learn({ sample: sampleModelled(cache.projects), hitsSeen }, hour, ttl, model);
    if (hitsSeen) models?.set(hour, model);
    learntAt = hour;
  }

  const isWarming = settings.WARMING_ENABLED && ttl > 0;
  for (let now = passAfter(from); isWarming && now < until; now += PASS_PERIOD) {
    const hour = hourOf(now) * HOUR_SECONDS;
    if (hour - selectedAt >= settings.SELECTION_TTL_SECONDS) select(hour);
    cache.advance(now);

    const plan = await planWarms([selected], {
      kind: "scheduled",
      now,
      model,
      settings,
      forecastsReads,
      onJudged:
        onJudged && ((known, judgement) => onJudged(now, (known as SelectedVariant).modelled.logged, judgement)),
    });
    // Just after the plan, so that a request in the very second of planning is still served by the last pass's result.
    const sentAt = now + 1;
    for (const warm of plan) {
      const variant = variants[warm.index] as SelectedVariant;
      if (warm.fate === "over_budget") overBudget++;
      if (warm.fate === "fits") {
        cache.warm(variant.modelled, sentAt);
        onWarm?.(sentAt, variant.modelled.logged, warm);
      }
    }
  }
  return { ...cache.finish(until), over_budget: overBudget };
}
