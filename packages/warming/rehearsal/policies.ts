// Rehearses a log under several settings of MIN_CHANCE, and under several lives, and scores each.

import { HOUR, SECOND } from "../../runtime/time.ts";
import { when } from "../../runtime/words.ts";
import type { WarmingSettings } from "../settings.ts";
import type { Playing } from "./play.ts";
import { play } from "./play.ts";
import type { Rehearsal } from "./rehearsal.ts";
import type { Loads, Waited } from "./waiting.ts";
import { countWaiting } from "./waiting.ts";

/** At 0, each shape's most requested variant is warmed every hour. */
const MIN_CHANCES = [0, 0.02, 0.05, 0.1, 0.2];
const LIVES = [600, 3600, 21_600];
/** Under this many projects, the forecast swings from one selection to the next. */
const FEW_PROJECTS = 20;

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

/** Shares of the logged query time that go at this life. Null for a life shorter than the log's own. */
export interface AtLife {
  seconds: number;
  cache_alone: number | null;
  with_warming: number | null;
}

export interface Outcome {
  waited: Waited;
  warms: number;
  warm_ms: number;
  warms_read: number;
  over_budget: number;
}

/** What every play of one rehearsal shares. */
export interface Setup {
  rehearsal: Rehearsal;
  loads: Loads;
  settings: WarmingSettings;
  playing: Playing;
  progress(text: string): void;
}

async function outcomeOf(
  { rehearsal, loads, settings, playing }: Setup,
  changes: Partial<WarmingSettings>,
  observer?: Playing,
): Promise<Outcome> {
  const played = await play(rehearsal, { ...settings, ...changes }, { ...playing, ...observer });
  const { warms, warm_ms, warms_read, over_budget } = played;
  return { waited: countWaiting(loads, played), warms, warm_ms, warms_read, over_budget };
}

export function withoutWarming(setup: Setup): Promise<Outcome> {
  return outcomeOf(setup, { WARMING_ENABLED: false });
}

function showing({ progress }: Setup, what: string): Playing {
  return {
    onSelection: (time) => progress(`Rehearsing the passes: ${what}, ${when(new Date(time * SECOND)).slice(0, 10)}`),
  };
}

export function withWarming(setup: Setup, onWarm?: Playing["onWarm"]): Promise<Outcome> {
  return outcomeOf(setup, { WARMING_ENABLED: true }, { ...showing(setup, "the settings in force"), onWarm });
}

/**
 * The same for every policy and life, so that no figure depends on which is in force. With hits unseen each play must
 * learn for itself, which is most of the work, so a fleet whose forecast is steady learns only once a day.
 */
export function playingOf({ log, hitsSeen }: Rehearsal): Playing {
  const isSteady = new Set(log.map(({ project_id }) => project_id)).size >= FEW_PROJECTS;
  return { models: new Map(), learnEvery: isSteady && !hitsSeen ? 86_400 : 0 };
}

export function score(
  { rehearsal, settings }: Setup,
  min_chance: number | null,
  cold: Waited,
  outcome: Outcome,
): Policy {
  const { waited, warms, warm_ms, warms_read, over_budget } = outcome;
  const hours = (ms: number): number => ms / HOUR / rehearsal.share;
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
    warms: Math.round(warms / rehearsal.share),
    over_budget: Math.round(over_budget / rehearsal.share),
  };
}

/** `cold` and `inForce` have been rehearsed already. */
export async function scorePolicies(setup: Setup, cold: Outcome, inForce: Outcome): Promise<Policy[]> {
  const present = setup.settings.MIN_CHANCE;
  const hasCache = setup.rehearsal.log.some(({ life }) => life > 0);
  const rehearseAt = (chance: number): Promise<Outcome> | Outcome => {
    if (chance === present) return inForce;
    if (!hasCache) return cold;
    return outcomeOf(setup, { WARMING_ENABLED: true, MIN_CHANCE: chance }, showing(setup, `MIN_CHANCE ${chance}`));
  };

  const policies = [score(setup, null, cold.waited, cold)];
  for (const chance of [...new Set([...MIN_CHANCES, present])].sort((a, b) => a - b))
    policies.push(score(setup, chance, cold.waited, await rehearseAt(chance)));
  return policies;
}

export async function scoreLives(setup: Setup, cold: Outcome, inForce: Outcome): Promise<AtLife[]> {
  const { log, from } = setup.rehearsal;
  const loggedMs = log
    .flatMap(({ requests }) => requests)
    .reduce((sum, { time, ms, wasComputed }) => (wasComputed && time >= from ? sum + ms : sum), 0);
  const saved = ({ waited }: Outcome): number => (loggedMs ? 1 - waited.queries / loggedMs : 0);

  async function at(seconds: number): Promise<AtLife> {
    if (seconds < setup.rehearsal.logLife) return { seconds, cache_alone: null, with_warming: null };
    const lifeOf = (hides: number): number => Math.max(seconds, hides);
    if (log.every(({ life, hides }) => life === lifeOf(hides)))
      return { seconds, cache_alone: saved(cold), with_warming: saved(inForce) };
    const lasting = log.map((one) => ({ ...one, life: lifeOf(one.hides) }));
    const other = { ...setup, rehearsal: { ...setup.rehearsal, life: seconds, log: lasting } };
    const warmed = await outcomeOf(other, { WARMING_ENABLED: true }, showing(setup, `a life of ${seconds} s`));
    return { seconds, cache_alone: saved(await withoutWarming(other)), with_warming: saved(warmed) };
  }
  return Array.fromAsync(LIVES, at);
}

export function inForceAmong(policies: Policy[]): Policy {
  return policies.reduce((found, policy) => (policy.in_force ? policy : found));
}
