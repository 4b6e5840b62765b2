// A pass's warms, in the order of sending. The warm planner, `warm --dry-run`, `explain` and `savings` all ask here,
// and nothing else decides what is warmed, or in what order.

import { SECOND } from "../../runtime/time.ts";
import type { Model } from "../forecast/chance.ts";
import { forecastAt, forecastOverTtl } from "../forecast/chance.ts";
import type { Judgement, KnownVariant, PassTime } from "../forecast/due.ts";
import { judge } from "../forecast/due.ts";
import type { CacheClock } from "../forecast/history.ts";
import { servesUntil } from "../forecast/history.ts";
import type { WarmingSettings } from "../settings.ts";

/** In each round, a project may take this share of the limit that binds: BUDGET_SECONDS or MAX_REQUESTS. */
const ROUND_SHARE = 0.1;
/** Our clock and the application's may disagree by this much on when a result expires. */
const CLOCK_SLACK = 300;
/**
 * A project that failed goes late in the list, but passes may never get that far. So after this many seconds, its best
 * warm returns to its usual place.
 */
const FAILURE_MEMORY = 23 * 3600;

export interface KnownProject {
  project_id: string;
  /** When any of its queries was asked for. */
  asked: number[];
  variants: KnownVariant[];
  /** When the last pass that tried it was planned, if all of its warms in that pass failed. */
  failed_at?: number;
}

export interface Planning extends PassTime {
  model: Model;
  settings: WarmingSettings;
  /** Whether to work out `read_chance`, which takes time and changes no decision. */
  forecastsReads: boolean;
  /** Called for every variant, due or not. */
  onJudged?(variant: KnownVariant, judgement: Judgement): void;
}

export interface PlannedWarm extends Omit<Judgement, "reason"> {
  project_id: string;
  /** Its variant's place among all that the plan was given. Over a large fleet, ids would take too much memory. */
  index: number;
  /** The chance that someone reads it within its TTL. The payoff is compared with this. It is 0 without `forecastsReads`. */
  read_chance: number;
  clock: CacheClock | null;
  /** Its project's `failed_at`, or 0. */
  project_failed_at: number;
  /**
   * By the estimates, a warm `fits` the limits or is `over_budget`. The latter is still sent if the others prove cheaper.
   * A `backed_off` one has failed too often lately.
   */
  fate: "fits" | "over_budget" | "backed_off";
}

interface Limits {
  ms: number;
  requests: number;
}

/**
 * It reads no clock and no store. The projects come in pieces, so that a large selection need not be in memory at once;
 * one project may be spread over several.
 */
export async function planWarms(
  pieces: Iterable<KnownProject[]> | AsyncIterable<KnownProject[]>,
  planning: Planning,
): Promise<PlannedWarm[]> {
  const { model, settings, now, forecastsReads, onJudged } = planning;
  const [forecast, ttlForecast] = [forecastAt(model, now), forecastOverTtl(model, now)];
  const due: PlannedWarm[] = [];
  const backedOff: PlannedWarm[] = [];
  let index = -1;
  for await (const projects of pieces) {
    for (const { project_id, asked, variants, failed_at: project_failed_at = 0 } of projects) {
      const [chanceOf, readChanceOf] = [forecast(asked), ttlForecast(asked)];
      for (const known of variants) {
        const judgement = judge(known, chanceOf(known.history), planning, settings);
        onJudged?.(known, judgement);
        index++;
        if (judgement.reason !== "due" && judgement.reason !== "backed_off") continue;

        const { chance, cost_ms, worth, ttl, fresh_until, is_outdated, is_retry } = judgement;
        const read_chance = forecastsReads ? readChanceOf(known.history, servesUntil(now, ttl, known) - now) : 0;
        const fate = judgement.reason === "due" ? "fits" : judgement.reason;
        const warm: PlannedWarm = {
          project_id,
          index,
          fate,
          chance,
          read_chance,
          cost_ms,
          worth,
          ttl,
          clock: known.clock,
          fresh_until,
          is_outdated,
          is_retry,
          project_failed_at,
        };
        (fate === "backed_off" ? backedOff : due).push(warm);
      }
    }
  }

  const limits = {
    ms: settings.BUDGET_SECONDS * SECOND,
    requests: settings.MAX_REQUESTS || Infinity,
  };
  return inSendingOrder(inFairOrder(due, limits), limits, now).concat(backedOff);
}

/**
 * What has failed may well fail again, and a timeout takes a minute of the budget, so it goes after all else that fits.
 * It keeps a share of the limits, or it could never show that it works again: a variant that failed keeps its own, and
 * a project that failed keeps that of its best warm. That project's other warms come last of all.
 */
function inSendingOrder(fair: PlannedWarm[], limits: Limits, now: number): PlannedWarm[] {
  const bestOfFailing = new Map<string, PlannedWarm>();
  for (const warm of fair)
    if (warm.project_failed_at && !bestOfFailing.has(warm.project_id)) bestOfFailing.set(warm.project_id, warm);
  const { withShare = [], last = [] } = Object.groupBy(fair, (warm) =>
    warm.project_failed_at && bestOfFailing.get(warm.project_id) !== warm ? "last" : "withShare",
  );
  markOverBudget(withShare.concat(last), limits);

  const {
    first = [],
    retries = [],
    over_budget = [],
  } = Object.groupBy(withShare, (warm) => {
    if (warm.fate === "over_budget") return "over_budget";
    return warm.is_retry || warm.project_failed_at > now - FAILURE_MEMORY ? "retries" : "first";
  });
  // If the budget runs out among the failing projects, those that were not reached go first next time.
  retries.sort((a, b) => a.project_failed_at - b.project_failed_at);
  return first.concat(retries, over_budget, last);
}

/** While a result is fresh, the application would answer from its cache unless it is told to recompute. */
export function needsForce(freshUntil: number, now: number): boolean {
  return freshUntil > now - CLOCK_SLACK;
}

/**
 * First come each project's best warms, up to a tenth of the limit that binds and at least one; then each project's
 * next tenth, and so on. Within a round they go by worth. So a costly tenant gets all that the others leave, and no more.
 */
function inFairOrder(due: PlannedWarm[], limits: Limits): PlannedWarm[] {
  const dueMs = due.reduce((sum, { cost_ms }) => sum + cost_ms, 0);
  // Whichever limit the due warms overshoot the more is the one that binds.
  const requestsBind = due.length / limits.requests > Math.max(dueMs / limits.ms, 1);
  const roundSize = ROUND_SHARE * (requestsBind ? limits.requests : limits.ms);
  const sizeOf = (warm: PlannedWarm): number => (requestsBind ? 1 : warm.cost_ms);
  // When requests are what is scarce, the best warm is the one that saves the most waiting, however long it takes.
  const worthOf = (warm: PlannedWarm): number => (requestsBind ? warm.worth * warm.cost_ms : warm.worth);
  const bestFirst = due.toSorted((a, b) => worthOf(b) - worthOf(a));

  const rounds: PlannedWarm[][] = [];
  const standings = new Map<string, { round: number; taken: number }>();
  for (const warm of bestFirst) {
    let { round, taken } = standings.get(warm.project_id) ?? { round: 0, taken: 0 };
    if (taken > 0 && taken + sizeOf(warm) > roundSize) [round, taken] = [round + 1, 0];
    standings.set(warm.project_id, { round, taken: taken + sizeOf(warm) });
    const ofRound = rounds[round] ?? [];
    ofRound.push(warm);
    rounds[round] = ofRound;
  }
  return rounds.flat();
}

/** Goes down the list, and marks each warm that does not fit in what is left. */
function markOverBudget(ordered: PlannedWarm[], limits: Limits): void {
  const left = { ...limits };
  for (const warm of ordered) {
    if (warm.cost_ms > left.ms || left.requests < 1) {
      warm.fate = "over_budget";
      continue;
    }
    left.ms -= warm.cost_ms;
    left.requests--;
  }
}
