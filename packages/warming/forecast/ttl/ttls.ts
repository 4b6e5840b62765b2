// How long the application keeps a result, from all that is known. The planner and every command ask here.
// A variant's own last answer says when its present result expires; forecast/due.ts applies that.

import type { Postgres } from "../../../runtime/postgres.ts";
import type { Profile } from "../../application/profile.ts";
import type { WarmingSettings } from "../../settings.ts";
import { readAnsweredTtl } from "./answers.ts";
import type { Doubt } from "./edge.ts";
import type { FreshEntry } from "./entries.ts";
import { entryOf, freshEntries } from "./entries.ts";
import type { Observation } from "./observation.ts";
import { readObservation } from "./observation.ts";

const DEFAULT_TTL = 3600;
/** An answer's TTL is worked out from two clocks, so it is never exact. */
const SAME_TTL = 0.05;

/** As `--json` gives it. */
export interface CacheTtl {
  /** 0 is no cache, which only `savings` and the report ever find. */
  life_seconds: number;
  from: "answer" | "setting" | "profile" | "log" | "default";
  /** 0 for no cache, and null when the log cannot tell. */
  log_shows: number | null;
  /** Only if the profile says that the cache is emptied on the clock. */
  every?: number;
  offset?: number;
}

/** The TTL of the requests under one entry of the profile's `fresh`. */
export interface Ttl extends CacheTtl {
  entry: FreshEntry;
  /** In the sample of the log. */
  requests: number;
  /** Why the log could not tell when it was last read. If it has shown a TTL, that was earlier, at `shown_at`. */
  doubt: Doubt | "not_read" | null;
  shown_at: string | null;
}

export interface Ttls {
  profile: Profile;
  /** One for each of `freshEntries`. */
  entries: Ttl[];
  /** That of the entry that most requests fall under. Only this one can come from the application's answers. */
  usual: Ttl;
  /** What most answers give, if that is shorter than the TTL in use. */
  shorter_answer: number | null;
  logs_hits: boolean;
}

export function isSameTtl(one: number, other: number): boolean {
  return Math.abs(one - other) <= SAME_TTL * other;
}

function chooseTtl(stated: number | undefined, setting: number | null, shows: number | null): CacheTtl {
  if (setting !== null) return { life_seconds: setting, from: "setting", log_shows: shows };
  // A cache may go on serving a result that is already stale. So the log can shorten the profile's TTL, but never lengthen it.
  if (shows !== null && shows < (stated ?? Infinity)) return { life_seconds: shows, from: "log", log_shows: shows };
  if (stated !== undefined) return { life_seconds: stated, from: "profile", log_shows: shows };
  return { life_seconds: DEFAULT_TTL, from: "default", log_shows: shows };
}

/** `answered` is the median TTL in the application's latest answers. */
export function ttlsOf(
  profile: Profile,
  { FRESH_SECONDS: setting }: WarmingSettings,
  observation: Observation | undefined,
  answered: number | null,
): Ttls {
  const entries = freshEntries(profile).map((entry): Ttl => {
    const seen = observation?.entries.find(({ when }) => when === entry.when);
    const { requests = 0, shows = null, doubt = "not_read", shown_at = null } = seen ?? {};
    // Behind a cache that is emptied on the clock, gaps come in all lengths, and an edge among them is no TTL.
    if (entry.clock)
      return { entry, requests, ...chooseTtl(entry.seconds, setting, null), doubt: null, shown_at: null };
    return { entry, requests, ...chooseTtl(entry.seconds, setting, shows), doubt, shown_at };
  });
  const commonest = entries.reduce((most, ttl) => (ttl.requests >= most.requests ? ttl : most));
  const ttls = {
    profile,
    entries,
    usual: commonest,
    shorter_answer: null,
    logs_hits: observation?.logs_hits ?? false,
  };
  // If the cache is emptied on the clock, an answer gives only the time left until then, which is not the TTL.
  if (answered === null || commonest.entry.clock) return ttls;

  // We do not store which entry of `fresh` an answer was for. If its TTL is that of another entry, it was probably for
  // that one, and says nothing of the commonest entry.
  const fitting = entries.filter(({ life_seconds }) => isSameTtl(answered, life_seconds));
  if (fitting.length && !fitting.includes(commonest)) return ttls;
  // A shorter TTL would hold warms back, and then no answer could show that it has grown again.
  if (!fitting.length && answered < commonest.life_seconds) return { ...ttls, shorter_answer: answered };
  const usual: Ttl = { ...commonest, life_seconds: answered, from: "answer" };
  return { ...ttls, usual, entries: entries.map((ttl) => (ttl === commonest ? usual : ttl)) };
}

/** As a stage's planner sees them now. */
export async function readTtls(db: Postgres, profile: Profile, settings: WarmingSettings): Promise<Ttls> {
  return ttlsOf(profile, settings, await readObservation(db), await readAnsweredTtl(db));
}

/** `query` is JSON text. */
export function ttlOf({ profile, entries }: Ttls, project: string, query: string): Ttl {
  return entries[entryOf(profile, project, query)] as Ttl;
}

export function cacheTtl({ usual: { life_seconds, from, log_shows, entry } }: Ttls): CacheTtl {
  return { life_seconds, from, log_shows, ...entry.clock };
}
