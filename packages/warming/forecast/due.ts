// Whether a pass should warm a variant. The warm planner, `warm --dry-run`, `explain` and `savings` all ask here.

import type { WarmingSettings } from "../settings.ts";
import type { ChanceOf, forecastAt } from "./chance.ts";
import type { VariantHistory } from "./history.ts";
import { measuredCost, UNKNOWN_COST_MS } from "./history.ts";
import { passAfter } from "./timing.ts";

export interface KnownVariant {
  history: VariantHistory;
  demand: number;
  /** It is its shape's most requested variant. */
  is_top: boolean;
  /** What our last warm of it told: when the application lets the result expire, and how long the request took. */
  last_warm?: { fresh_until: number; ms: number };
}

export interface Turn {
  /** When the project's warms would be sent in this pass, and in the next scheduled one. */
  start: number;
  next: number;
  chanceOf: ChanceOf;
}

/** A project's turn in a pass that is planned at `now`. A manual pass starts every project at once. */
export function turnOf(
  forecast: ReturnType<typeof forecastAt>,
  now: number,
  asked: number[],
  offset: number,
  scheduled: boolean,
): Turn {
  const start = now + (scheduled ? offset : 0);
  // A schedule may fire a little early, and the next pass is then still an hour away.
  return { start, next: passAfter(now + (scheduled ? 600 : 0)) + offset, chanceOf: forecast(asked, start) };
}

export interface Judgement {
  reason: "due" | "unlikely" | "still_fresh" | "too_fast" | "not_top";
  chance: number;
  cost_ms: number;
  /** Warms are made in this order. It is the waiting that a second of query time is expected to save. */
  worth: number;
  /** When the present result expires, as far as we know; 0 if we know of none. */
  fresh_until: number;
}

function costOf({ history, last_warm }: Pick<KnownVariant, "history" | "last_warm">): number {
  return measuredCost(history) ?? (last_warm?.ms || UNKNOWN_COST_MS);
}

export function judge(known: KnownVariant, turn: Turn, settings: WarmingSettings): Judgement {
  const { WEB_ANALYTICS_WARMING_MIN_CHANCE: minChance, WEB_ANALYTICS_WARMING_FRESH_SECONDS: fresh } = settings;
  const { history, last_warm } = known;
  const freshUntil = Math.max((history.computed.at(-1)?.[0] ?? -Infinity) + fresh, last_warm?.fresh_until ?? 0);
  const chance = turn.chanceOf(history);
  // While the present result lasts, a new one adds nothing: only the rest of its life counts.
  const added = Math.min(Math.max((turn.start + fresh - freshUntil) / fresh, 0), 1);
  const addedChance = added < 1 ? 1 - (1 - chance) ** added : chance;
  const worth = minChance ? addedChance : known.demand;
  const cost_ms = costOf(known);

  let reason: Judgement["reason"] = "due";
  if (cost_ms < settings.WEB_ANALYTICS_WARMING_MIN_WAIT_MS) reason = "too_fast";
  else if (!minChance && !known.is_top) reason = "not_top";
  else if (chance < minChance) reason = "unlikely";
  else if (freshUntil >= turn.next || worth < minChance) reason = "still_fresh";
  return { reason, chance, cost_ms, worth, fresh_until: freshUntil };
}

/** For a pass that warms the whole selection, as after a cache flush: nothing is taken to be fresh. */
export function judgeAfterFlush(known: KnownVariant, turn: Turn): Judgement {
  const { history, demand } = known;
  return { reason: "due", chance: turn.chanceOf(history), cost_ms: costOf(known), worth: demand, fresh_until: 0 };
}
