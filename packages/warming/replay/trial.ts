// One simulation of a log, under one policy and one TTL, and what came of it. All of this can cross to another thread.

import { DAY_SECONDS } from "../../runtime/time.ts";
import type { WarmingSettings } from "../settings.ts";
import type { LoggedVariant } from "./cache-model.ts";
import type { Replay } from "./replay.ts";
import type { Simulating } from "./simulate.ts";
import { simulate } from "./simulate.ts";
import type { Loads, Waited } from "./waiting.ts";
import { countWaiting } from "./waiting.ts";

/** Under this many projects, the forecast swings from one selection to the next. */
const FEW_PROJECTS = 20;

/** What every trial of one replay shares. */
export interface Setup {
  replay: Replay;
  loads: Loads;
  settings: WarmingSettings;
}

export interface Trial {
  changes: Partial<WarmingSettings>;
  /** How many seconds results are to last, in place of the replay's own TTL. */
  ttl?: number;
  listsWarms?: boolean;
}

export interface Outcome {
  waited: Waited;
  warms: number;
  warm_ms: number;
  warms_read: number;
  over_budget: number;
  /** With `listsWarms`: each warm's time, and its variant's place in the replay's log. */
  sent: [time: number, place: number][];
}

/** A log of misses cannot show a shorter TTL than the one that it was written behind. */
export function ttlInTrial({ hides }: LoggedVariant, ttl: number): number {
  return Math.max(ttl, hides);
}

function withTtl(replay: Replay, ttl: number): Replay {
  return { ...replay, ttl, log: replay.log.map((one) => ({ ...one, ttl: ttlInTrial(one, ttl) })) };
}

/**
 * The same for every policy and TTL, so that no figure depends on which is in force. With hits unseen each trial must
 * learn for itself, which is most of the work, so a fleet whose forecast is steady learns only once a day.
 */
function simulatingOf({ log, hitsSeen }: Replay): Simulating {
  const isSteady = new Set(log.map(({ project_id }) => project_id)).size >= FEW_PROJECTS;
  return { models: new Map(), learnEvery: isSteady && !hitsSeen ? DAY_SECONDS : 0 };
}

export function trialsOf({ replay, loads, settings }: Setup): (trial: Trial) => Promise<Outcome> {
  const simulating = simulatingOf(replay);
  return async ({ changes, ttl, listsWarms }) => {
    const toSimulate = ttl === undefined ? replay : withTtl(replay, ttl);
    const places = new Map(toSimulate.log.map((variant, place) => [variant, place]));
    const sent: Outcome["sent"] = [];
    const onWarm: Simulating["onWarm"] = (time, variant) => sent.push([time, places.get(variant) as number]);
    const simulated = await simulate(
      toSimulate,
      { ...settings, ...changes },
      listsWarms ? { ...simulating, onWarm } : simulating,
    );
    const { warms, warm_ms, warms_read, over_budget } = simulated;
    return { waited: countWaiting(loads, simulated), warms, warm_ms, warms_read, over_budget, sent };
  };
}
