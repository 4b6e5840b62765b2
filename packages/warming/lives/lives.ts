// How long the application keeps a result, from all that is known. The planner and every command ask here.
// A variant's own last answer goes before all of this; forecast/due.ts applies that.

import type { Postgres } from "../../runtime/postgres.ts";
import type { Profile } from "../application/profile.ts";
import type { WarmingSettings } from "../settings.ts";
import type { Answers } from "./answers.ts";
import { readAnswers } from "./answers.ts";
import type { Doubt } from "./edge.ts";
import { SHORTEST_SHOWN_LIFE } from "./edge.ts";
import type { FreshEntry } from "./entries.ts";
import { entryOf, freshEntries } from "./entries.ts";
import type { Observation } from "./observation.ts";
import { readObservation } from "./observation.ts";

const DEFAULT_LIFE = 3600;
/** An answer's life is worked out from two clocks, so it is never exact. */
const SAME_LIFE = 0.05;

/** As `--json` gives it. */
export interface CacheLife {
  /** 0 is no cache. */
  life_seconds: number;
  from: "answer" | "setting" | "profile" | "log" | "default";
  /** 0 for no cache, and null when the log cannot tell. */
  log_shows: number | null;
}

/** The life of the requests under one entry of the profile's `fresh`. */
export interface Life extends CacheLife {
  entry: FreshEntry;
  /** In the sample of the log. */
  requests: number;
  /** Why the log could not tell when it was last read. If it has shown a life, that was earlier, at `shown_at`. */
  doubt: Doubt | "signs_of_cache" | "not_read" | null;
  shown_at: string | null;
}

export interface Lives {
  profile: Profile;
  /** One for each of `freshEntries`. */
  entries: Life[];
  /** That of the entry that most requests fall under, or what the application's answers say in its place. */
  usual: Life;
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

/**
 * The median life that the answers give for the `commonest` entry. An answer is not stored with its entry, so one that
 * gives another entry's life is taken to be of that, unless nearly all do.
 */
function answeredLife({ lives }: Answers, commonest: Life, entries: Life[]): number | undefined {
  const others = entries.filter(({ life_seconds }) => !isSameLife(life_seconds, commonest.life_seconds));
  const own = lives.filter((life) => !others.some(({ life_seconds }) => isSameLife(life, life_seconds)));
  const counted = own.length < lives.length / 10 ? lives : own;
  return counted[Math.floor(counted.length / 2)];
}

export function livesOf(
  profile: Profile,
  { WEB_ANALYTICS_WARMING_FRESH_SECONDS: setting }: WarmingSettings,
  observation: Observation | undefined,
  answers: Answers,
): Lives {
  const logs_hits = observation?.logs_hits ?? false;
  const lifeUnder = (entry: FreshEntry): Life => {
    const seen = observation?.entries.find(({ when }) => when === entry.when);
    const isTooShortToShow = (setting ?? entry.seconds ?? Infinity) < SHORTEST_SHOWN_LIFE;
    const isRefuted = seen?.shows === 0 && (logs_hits || answers.show_cache || isTooShortToShow);
    const life = { entry, requests: seen?.requests ?? 0 };
    if (seen && !isRefuted)
      return { ...life, ...chooseLife(entry.seconds, setting, seen.shows), doubt: seen.doubt, shown_at: seen.shown_at };
    const doubt = isRefuted ? "signs_of_cache" : "not_read";
    return { ...life, ...chooseLife(entry.seconds, setting, null), doubt, shown_at: null };
  };
  const each = freshEntries(profile).map(lifeUnder);
  const commonest = each.reduce((most, life) => (life.requests >= most.requests ? life : most));

  // An entry with too few requests to judge has no cache either, if most requests have none and no other shows one.
  const hasNoCache = commonest.life_seconds === 0 && each.every(({ log_shows }) => !log_shows);
  const entries = each.map((life): Life => (hasNoCache ? { ...life, ...chooseLife(undefined, null, 0) } : life));

  const answered = answeredLife(answers, commonest, entries);
  const usual: Life = answered ? { ...commonest, life_seconds: answered, from: "answer" } : commonest;
  return { profile, entries, usual, logs_hits };
}

/** As a stage's planner sees them now. */
export async function readLives(db: Postgres, profile: Profile, settings: WarmingSettings): Promise<Lives> {
  return livesOf(profile, settings, await readObservation(db), await readAnswers(db));
}

/** `query` is JSON text. */
export function lifeOf({ profile, entries }: Lives, project: string, query: string): Life {
  return entries[entryOf(profile, project, query)] as Life;
}

export function hasNoCache({ entries }: Lives): boolean {
  return entries.every(({ life_seconds }) => life_seconds === 0);
}

export function cacheLife({ usual: { life_seconds, from, log_shows } }: Lives): CacheLife {
  return { life_seconds, from, log_shows };
}
