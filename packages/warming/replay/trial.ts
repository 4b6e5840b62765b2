// One play of a rehearsal, under one policy and one TTL, and what came of it. All of this can cross to another thread.

import { DAY_SECONDS } from "../../runtime/time.ts";
import type { WarmingSettings } from "../settings.ts";
import type { LoggedVariant } from "./cache-model.ts";
import type { Playing } from "./play.ts";
import { play } from "./play.ts";
import type { Rehearsal } from "./rehearsal.ts";
import type { Loads, Waited } from "./waiting.ts";
import { countWaiting } from "./waiting.ts";

/** Under this many projects, the forecast swings from one selection to the next. */
const FEW_PROJECTS = 20;

/** What every trial of one rehearsal shares. */
export interface Setup {
  rehearsal: Rehearsal;
  loads: Loads;
  settings: WarmingSettings;
}

export interface Trial {
  changes: Partial<WarmingSettings>;
  /** How many seconds results are to last, in place of the rehearsal's own TTL. */
  ttl?: number;
  listsWarms?: boolean;
}

export interface Outcome {
  waited: Waited;
  warms: number;
  warm_ms: number;
  warms_read: number;
  over_budget: number;
  /** With `listsWarms`: each warm's time, and its variant's place in the rehearsal's log. */
  sent: [time: number, place: number][];
}

/** A log of misses cannot show a shorter TTL than the one that it was written behind. */
export function ttlInTrial({ hides }: LoggedVariant, ttl: number): number {
  return Math.max(ttl, hides);
}

function withTtl(rehearsal: Rehearsal, ttl: number): Rehearsal {
  return { ...rehearsal, ttl, log: rehearsal.log.map((one) => ({ ...one, ttl: ttlInTrial(one, ttl) })) };
}

/**
 * The same for every policy and TTL, so that no figure depends on which is in force. With hits unseen each play must
 * learn for itself, which is most of the work, so a fleet whose forecast is steady learns only once a day.
 */
function playingOf({ log, hitsSeen }: Rehearsal): Playing {
  const isSteady = new Set(log.map(({ project_id }) => project_id)).size >= FEW_PROJECTS;
  return { models: new Map(), learnEvery: isSteady && !hitsSeen ? DAY_SECONDS : 0 };
}

export function trialsOf({ rehearsal, loads, settings }: Setup): (trial: Trial) => Promise<Outcome> {
  const playing = playingOf(rehearsal);
  return async ({ changes, ttl, listsWarms }) => {
    const toPlay = ttl === undefined ? rehearsal : withTtl(rehearsal, ttl);
    const places = new Map(toPlay.log.map((variant, place) => [variant, place]));
    const sent: Outcome["sent"] = [];
    const onWarm: Playing["onWarm"] = (time, variant) => sent.push([time, places.get(variant) as number]);
    const played = await play(toPlay, { ...settings, ...changes }, listsWarms ? { ...playing, onWarm } : playing);
    const { warms, warm_ms, warms_read, over_budget } = played;
    return { waited: countWaiting(loads, played), warms, warm_ms, warms_read, over_budget, sent };
  };
}
