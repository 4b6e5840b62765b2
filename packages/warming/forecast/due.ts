// Whether a pass should warm one variant. plan.ts asks this of each, and puts those that are due in order.

import { SECOND } from "../../runtime/time.ts";
import type { WarmingSettings } from "../settings.ts";
import type { Cutoffs, VariantHistory } from "./history.ts";
import { measuredCost, servesUntil, UNKNOWN_COST_MS } from "./history.ts";
import { PASS_PERIOD, passAfter } from "./timing.ts";

/**
 * `scheduled` is the hourly pass. Two are manual: `due` warms what is due now, and `whole` the whole selection. `requested`
 * is what the application asks for, and MIN_CHANCE does not apply to it.
 */
export type PassKind = "scheduled" | "due" | "whole" | "requested";

export interface PassTime {
  kind: PassKind;
  now: number;
}

/** The result of our last warm of a variant. */
export interface LastWarm {
  outcome: "warmed" | "already_fresh" | "failed" | "project_gone";
  at: number;
  /** When its pass was planned. Dates that move were sent as they stood on that UTC day. */
  planned_at: number;
  /** When the application said that the result expires, and how long it said that a new one lasts. */
  expires: number | null;
  ttl: number | null;
  /** How long our last computation took. */
  ms: number | null;
  /** Failures in a row that were the variant's own, and not an outage's. */
  failures: number;
  /** The application had asked for it. */
  requested?: boolean;
}

export function hasFailed({ outcome }: LastWarm): boolean {
  return outcome === "failed" || outcome === "project_gone";
}

export interface KnownVariant extends Cutoffs {
  variant_id: string;
  history: VariantHistory;
  demand: number;
  /** It is its shape's most requested variant. */
  is_top: boolean;
  /** How many seconds its results last. */
  ttl: number;
  last_warm?: LastWarm;
}

export interface Judgement {
  reason: "due" | "unlikely" | "still_fresh" | "too_fast" | "not_top" | "backed_off";
  /** The chance that someone asks for it in the next hour, or during its TTL if that is shorter. */
  chance: number;
  cost_ms: number;
  /** Better warms have more. Under the forecast, it goes by the waiting that a second of query time is expected to save. */
  worth: number;
  ttl: number;
  /** When the present result expires, as far as we know; 0 if we know of none. */
  fresh_until: number;
  /** Its data has changed since it was last computed, as far as we know. The application may still have the old result. */
  is_outdated: boolean;
  /** Its last warm failed, and this is the first pass that may try it again. */
  is_retry: boolean;
}

const LONGEST_BACK_OFF_PASSES = 24;
/** A schedule may fire a little early, and the next pass is then still an hour away. */
const EARLY_FIRING = 600;

/**
 * A result that outlasts the hour may also be read later, so it is worth warming at a lower chance for the next hour.
 * That chance is multiplied by this before it is compared with MIN_CHANCE: by 3.3 for a TTL of 6 hours.
 */
function longTtlGain(ttl: number): number {
  return Math.max(ttl / PASS_PERIOD, 1) ** (2 / 3);
}

/** The chance of a request in a part of the hour, given that for the whole hour. */
function chanceWithin(seconds: number, inHour: number): number {
  return seconds >= PASS_PERIOD ? inHour : 1 - (1 - inHour) ** (Math.max(seconds, 0) / PASS_PERIOD);
}

/** The last warm, unless the log shows a later computation: what its answer said holds for its own result only. */
function standingWarm({ history, last_warm }: KnownVariant): LastWarm | undefined {
  const computed = history.computed.at(-1)?.[0] ?? -Infinity;
  return last_warm && last_warm.at >= computed ? last_warm : undefined;
}

/**
 * An answer can lengthen the TTL that the next result is expected to have, but not shorten it. A result may have been
 * cut short by midnight, say, and a variant that is no longer warmed gets no answer to correct that.
 */
function expectedTtl(known: KnownVariant): number {
  return Math.max(known.ttl, standingWarm(known)?.ttl ?? 0);
}

function freshUntil(known: KnownVariant, ttl: number): number {
  const logged = servesUntil(known.history.computed.at(-1)?.[0] ?? -Infinity, ttl, known);
  const warm = standingWarm(known);
  if (!warm || (warm.expires === null && warm.outcome !== "warmed")) return Math.max(logged, 0);
  return servesUntil(warm.at, warm.expires === null ? ttl : warm.expires - warm.at, known, warm.planned_at);
}

/** Whether the data changed after the last computation began. One that was running then may have read the old data. */
function isOutdated({ history, last_warm, changes }: KnownVariant): boolean {
  const changed = changes?.at(-1);
  if (changed === undefined) return false;
  const [ended, ms] = history.computed.at(-1) ?? [-Infinity, 0];
  const warmBegan = last_warm?.outcome === "warmed" ? last_warm.at - (last_warm.ms ?? 0) / SECOND : -Infinity;
  return Math.max(ended - ms / SECOND, warmBegan) <= changed;
}

/**
 * How many more passes a variant whose last warm failed must sit out. The next pass tries again after one failure; from
 * the second on, the wait is 2 hours, doubling to a day. It is 0 in the pass that ends the wait, and negative after.
 */
function passesToWait({ last_warm }: KnownVariant, now: number): number {
  if (!last_warm || !hasFailed(last_warm)) return -Infinity;
  const passesSince = Math.floor(now / PASS_PERIOD) - Math.floor(last_warm.at / PASS_PERIOD);
  if (last_warm.failures < 2) return Math.min(1 - passesSince, 0);
  return Math.min(2 ** (last_warm.failures - 1), LONGEST_BACK_OFF_PASSES) - passesSince;
}

/** `inHour` is the forecast's chance that someone asks for the variant in the next hour. */
export function judge(
  known: KnownVariant,
  inHour: number,
  { kind, now }: PassTime,
  settings: WarmingSettings,
): Judgement {
  const { MIN_CHANCE: minChance, MIN_WAIT_MS: minWait } = settings;
  const ttl = expectedTtl(known);
  const cost_ms = measuredCost(known.history) ?? (known.last_warm?.ms || UNKNOWN_COST_MS);
  const chance = chanceWithin(ttl, inHour);
  const wait = passesToWait(known, now);
  const is_retry = wait === 0;
  const is_outdated = isOutdated(known);
  // For `whole`, as after a cache flush, nothing is taken to be fresh.
  const fresh_until = kind === "whole" || is_outdated ? 0 : freshUntil(known, ttl);
  if (kind === "whole" || kind === "requested") {
    const reason = kind === "requested" && cost_ms < minWait ? "too_fast" : "due";
    return { reason, chance, cost_ms, worth: known.demand, ttl, fresh_until, is_outdated, is_retry };
  }

  // While the present result lasts, a new one adds nothing: only the rest of the hour counts.
  const addedSeconds = servesUntil(now, Math.min(ttl, PASS_PERIOD), known) - Math.max(fresh_until, now);
  const worth = minChance ? chanceWithin(addedSeconds, inHour) * longTtlGain(ttl) : known.demand;
  const nextPass = passAfter(kind === "scheduled" ? now + EARLY_FIRING : now);

  let reason: Judgement["reason"] = "due";
  if (cost_ms < minWait) reason = "too_fast";
  else if (!minChance && !known.is_top) reason = "not_top";
  else if (chance * longTtlGain(ttl) < minChance) reason = "unlikely";
  else if (fresh_until >= nextPass || addedSeconds <= 0 || worth < minChance) reason = "still_fresh";
  else if (kind === "scheduled" && wait > 0) reason = "backed_off";
  return { reason, chance, cost_ms, worth, ttl, fresh_until, is_outdated, is_retry };
}
