// How long the application keeps a result, from all that is known. The planner and every command ask here.
// A variant's own last answer says when its present result expires; forecast/due.ts applies that.

import type { Postgres } from "../../../runtime/postgres.ts";
import type { Profile } from "../../application/profile.ts";
import type { WarmingSettings } from "../../settings.ts";
import { readAnsweredLife } from "./answers.ts";
import type { Doubt } from "./edge.ts";
import type { FreshEntry } from "./entries.ts";
import { entryOf, freshEntries } from "./entries.ts";
import type { Observation } from "./observation.ts";
import { readObservation } from "./observation.ts";

const DEFAULT_LIFE = 3600;
/** An answer's life is worked out from two clocks, so it is never exact. */
const SAME_LIFE = 0.05;

/** As `--json` gives it. */
export interface CacheLife {
  /** 0 is no cache, which only `savings` and the report ever find. */
  life_seconds: number;
  from: "answer" | "setting" | "profile" | "log" | "default";
  /** 0 for no cache, and null when the log cannot tell. */
  log_shows: number | null;
  /** Only if the profile says that the cache is emptied on the clock. */
  every?: number;
  offset?: number;
}

/** The life of the requests under one entry of the profile's `fresh`. */
export interface Life extends CacheLife {
  entry: FreshEntry;
  /** In the sample of the log. */
  requests: number;
  /** Why the log could not tell when it was last read. If it has shown a life, that was earlier, at `shown_at`. */
  doubt: Doubt | "not_read" | null;
  shown_at: string | null;
}

export interface Lives {
  profile: Profile;
  /** One for each of `freshEntries`. */
  entries: Life[];
  /** That of the entry that most requests fall under. Only this one can come from the application's answers. */
  usual: Life;
  /** What most answers give, if that is shorter than the life in use. */
  shorter_answer: number | null;
  logs_hits: boolean;
}

export function isSameLife(one: number, other: number): boolean {
  return Math.abs(one - other) <= SAME_LIFE * other;
}

function chooseLife(stated: number | undefined, setting: number | null, shows: number | null): CacheLife {
  if (setting !== null) return { life_seconds: setting, from: "setting", log_shows: shows };
  // A cache may serve a result after its owner calls it stale, so the log never lengthens a life that was stated.
  if (shows !== null && shows < (stated ?? Infinity)) return { life_seconds: shows, from: "log", log_shows: shows };
  if (stated !== undefined) return { life_seconds: stated, from: "profile", log_shows: shows };
  return { life_seconds: DEFAULT_LIFE, from: "default", log_shows: shows };
}

/** `answered` is the median life in the application's latest answers. */
export function livesOf(
  profile: Profile,
  { FRESH_SECONDS: setting }: WarmingSettings,
  observation: Observation | undefined,
  answered: number | null,
): Lives {
  const entries = freshEntries(profile).map((entry): Life => {
    const seen = observation?.entries.find(({ when }) => when === entry.when);
    const { requests = 0, shows = null, doubt = "not_read", shown_at = null } = seen ?? {};
    // Behind a cache that is emptied on the clock, gaps come in all lengths, and an edge among them is no life.
    if (entry.clock)
      return { entry, requests, ...chooseLife(entry.seconds, setting, null), doubt: null, shown_at: null };
    return { entry, requests, ...chooseLife(entry.seconds, setting, shows), doubt, shown_at };
  });
  const commonest = entries.reduce((most, life) => (life.requests >= most.requests ? life : most));
  const lives = {
    profile,
    entries,
    usual: commonest,
    shorter_answer: null,
    logs_hits: observation?.logs_hits ?? false,
  };
  // On the clock, each answer gives what is left until the next emptying.
  if (answered === null || commonest.entry.clock) return lives;

  // We do not store which entry of `fresh` an answer was for. If its life is that of another entry, it was probably for
  // that one, and says nothing of the commonest entry.
  const fitting = entries.filter(({ life_seconds }) => isSameLife(answered, life_seconds));
  if (fitting.length && !fitting.includes(commonest)) return lives;
  // A shorter life would hold warms back, and then no answer could show that it has grown again.
  if (!fitting.length && answered < commonest.life_seconds) return { ...lives, shorter_answer: answered };
  const usual: Life = { ...commonest, life_seconds: answered, from: "answer" };
  return { ...lives, usual, entries: entries.map((life) => (life === commonest ? usual : life)) };
}

/** As a stage's planner sees them now. */
export async function readLives(db: Postgres, profile: Profile, settings: WarmingSettings): Promise<Lives> {
  return livesOf(profile, settings, await readObservation(db), await readAnsweredLife(db));
}

/** `query` is JSON text. */
export function lifeOf({ profile, entries }: Lives, project: string, query: string): Life {
  return entries[entryOf(profile, project, query)] as Life;
}

export function cacheLife({ usual: { life_seconds, from, log_shows, entry } }: Lives): CacheLife {
  return { life_seconds, from, log_shows, ...entry.clock };
}
