// Which entry of the profile's `fresh` a request falls under. Each entry has a TTL of its own.

import { jsonOrUndefined } from "../../../runtime/json.ts";
import { documentWith, meetsAll } from "../../application/paths.ts";
import { type Profile, ttlDependsOnQuery } from "../../application/profile.ts";
import type { CacheClock } from "../history.ts";

export interface FreshEntry {
  /** Its condition as JSON, by which what the log showed of it is stored. It is `{}` for all other requests. */
  when: string;
  /** Undefined if the profile does not say. */
  seconds: number | undefined;
  clock: CacheClock | null;
}

/** The last entry is for the requests that meet no condition. */
export function freshEntries({ fresh }: Profile): FreshEntry[] {
  const entries: FreshEntry[] = [];
  for (const { when, seconds, every, offset = 0 } of fresh) {
    entries.push({
      when: JSON.stringify(when ?? {}),
      seconds: seconds ?? every,
      clock: every ? { every, offset } : null,
    });
    if (!when) return entries;
  }
  return [...entries, { when: "{}", seconds: undefined, clock: null }];
}

/** A request's place in `freshEntries`. `query` is JSON text. */
export function entryOf(profile: Profile, project: string, query: string): number {
  if (!ttlDependsOnQuery(profile)) return 0;
  const comment = documentWith([profile.tag.project, project], [profile.tag.query, jsonOrUndefined(query)]);
  const place = profile.fresh.findIndex(({ when = {} }) => meetsAll(comment, when));
  return place < 0 ? profile.fresh.length : place;
}
