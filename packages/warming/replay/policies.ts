// Replays a log under several settings of MIN_CHANCE, and under several TTLs, and scores each.

import { HOUR } from "../../runtime/time.ts";
import type { Runner } from "./runner.ts";
import type { Outcome, Setup } from "./trial.ts";
import { ttlInTrial } from "./trial.ts";
import type { Waited } from "./waiting.ts";

/** At 0, each shape's most requested variant is warmed every hour. */
const MIN_CHANCES = [0, 0.02, 0.05, 0.1, 0.2];
const TTLS = [600, 3600, 21_600, 86_400];

export interface Policy {
  /** Null for no warming. */
  min_chance: number | null;
  in_force: boolean;
  /** The share of the query time of all misses that goes, machines' included. */
  waiting_saved: number;
  waiting_saved_hours: number;
  /** The share of people's waiting for pages that goes. */
  page_waiting_saved: number;
  page_waiting_saved_hours: number;
  /** Where the two shares lie, given that a log of misses hides requests. Both ends are the same if it hides none. */
  waiting_saved_range: [number, number];
  page_waiting_saved_range: [number, number];
  /** The warms' query time over the users' own with no warming. */
  cost: number;
  /** The share of warms that a request in the log reads. */
  read: number;
  warm_hours: number;
  warms: number;
  /** Warms that were due, and did not fit in their pass's budget. */
  over_budget: number;
}

/** The shares of today's query time, with no warming, that go at this TTL. Null for a TTL shorter than the log's own. */
export interface AtTtl {
  seconds: number;
  cache_alone: number | null;
  with_warming: number | null;
  /** The query time of the warms at this TTL, over that same total. */
  cost: number | null;
}

/** The two trials that every figure starts from. They may still be running. */
export interface Baseline {
  cold: Promise<Outcome>;
  inForce: Promise<Outcome>;
}

export function runBaseline(runner: Runner): Baseline {
  return {
    inForce: runner.run({ changes: { WARMING_ENABLED: true }, listsWarms: true }),
    cold: runner.run({ changes: { WARMING_ENABLED: false } }),
  };
}

export function score({ replay, settings }: Setup, min_chance: number | null, cold: Waited, outcome: Outcome): Policy {
  const { waited, warms, warm_ms, warms_read, over_budget } = outcome;
  const hours = (ms: number): number => ms / HOUR / replay.share;
  const saved = (of: "queries" | "pages", left = waited[of]): number => (cold[of] - left) / (cold[of] || 1);
  const range = (of: "queries" | "pages"): [number, number] => [
    saved(of, waited.most[of]),
    saved(of, waited.least[of]),
  ];
  return {
    min_chance,
    in_force: min_chance === settings.MIN_CHANCE,
    waiting_saved: saved("queries"),
    waiting_saved_hours: hours(cold.queries - waited.queries),
    page_waiting_saved: saved("pages"),
    page_waiting_saved_hours: hours(cold.pages - waited.pages),
    waiting_saved_range: range("queries"),
    page_waiting_saved_range: range("pages"),
    cost: cold.queries ? warm_ms / cold.queries : 0,
    read: warms_read / (warms || 1),
    warm_hours: hours(warm_ms),
    warms: Math.round(warms / replay.share),
    over_budget: Math.round(over_budget / replay.share),
  };
}

export function scorePolicies(runner: Runner, { cold, inForce }: Baseline): Promise<Policy[]> {
  const present = runner.settings.MIN_CHANCE;
  const hasCache = runner.replay.log.some(({ ttl }) => ttl > 0);
  function outcomeAt(chance: number | null): Promise<Outcome> {
    if (chance === present) return inForce;
    if (chance === null || !hasCache) return cold;
    return runner.run({ changes: { WARMING_ENABLED: true, MIN_CHANCE: chance } });
  }

  const chances = [...new Set([...MIN_CHANCES, present])].sort((a, b) => a - b);
  return Promise.all(
    [null, ...chances].map(async (chance) => {
      const [unwarmed, outcome] = await Promise.all([cold, outcomeAt(chance)]);
      return score(runner, chance, unwarmed.waited, outcome);
    }),
  );
}

export function scoreTtls(runner: Runner, { cold, inForce }: Baseline): Promise<AtTtl[]> {
  const { log, from, logTtl } = runner.replay;
  const loggedMs = log
    .flatMap(({ requests }) => requests)
    .reduce((sum, { time, ms, wasComputed }) => (wasComputed && time >= from ? sum + ms : sum), 0);

  async function at(ttl: number): Promise<AtTtl> {
    if (ttl < logTtl) return { seconds: ttl, cache_alone: null, with_warming: null, cost: null };
    const isOwnTtl = log.every((variant) => variant.ttl === ttlInTrial(variant, ttl));
    const [today, warmed, alone] = await Promise.all([
      cold,
      isOwnTtl ? inForce : runner.run({ changes: { WARMING_ENABLED: true }, ttl }),
      isOwnTtl ? cold : runner.run({ changes: { WARMING_ENABLED: false }, ttl }),
    ]);
    // On a stage that warms, the log shows less than users would compute with no warming. Behind a cache that does not
    // do its job, it shows more than the simulation does.
    const unwarmedMs = Math.max(loggedMs, today.waited.queries);
    const saved = ({ waited }: Outcome): number => (unwarmedMs ? 1 - waited.queries / unwarmedMs : 0);
    return {
      seconds: ttl,
      cache_alone: saved(alone),
      with_warming: saved(warmed),
      cost: warmed.warm_ms / (unwarmedMs || 1),
    };
  }
  return Promise.all(TTLS.map(at));
}

export function inForceAmong(policies: Policy[]): Policy {
  return policies.reduce((found, policy) => (policy.in_force ? policy : found));
}
