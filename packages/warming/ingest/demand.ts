// Demand as the log's statement gives it and the store keeps it: by exact query and UTC day. Times are epoch seconds.

import { dayOf } from "../forecast/history.ts";
import { sliceOf } from "./spans.ts";

/**
 * What a logged request was. These numbers are stored. A `quick` request has no flag but may be a hit, which depends on
 * its variant's earlier requests, so that is decided only when demand is read (variants.ts).
 */
export const KIND = { computed: 0, hit: 1, warm: 2, quick: 6 } as const;

/** A query's requests of one kind in one slice. In a trace, each request is an entry of its own. */
export interface Entry {
  kind: number;
  first: number;
  last: number;
  count: number;
  /** The slowest one's duration, or 0 if that is unknown. */
  ms: number;
}

/** One exact query's requests on one UTC day. */
export interface QueryDay {
  day: number;
  variant_id: string;
  shape_id: string;
  /** Queries that differ only in their dates share one text, which has a hole for each date. */
  text_id: string;
  dates: string[];
  entries: Entry[];
}

export interface ProjectDemand {
  project_id: string;
  queries: QueryDay[];
  /** By `text_id`. A text that was not fetched is empty, and one that the store's limits have dropped is absent. */
  texts: Map<string, string>;
}

export function isOfUser({ kind }: Entry): boolean {
  return kind !== KIND.warm;
}

/** Users' requests, from a time on. */
export function requestsIn(entries: Entry[], from = 0): number {
  return entries.reduce((sum, entry) => (isOfUser(entry) && entry.first >= from ? sum + entry.count : sum), 0);
}

export function inDays(query: Omit<QueryDay, "day">): QueryDay[] {
  const byDay = Map.groupBy(query.entries, ({ first }) => dayOf(first));
  return Array.from(byDay, ([day, entries]) => ({ ...query, day, entries }));
}

export function isSameSlot(one: Entry, other: Entry): boolean {
  return one.kind === other.kind && sliceOf(one.first) === sliceOf(other.first);
}

function mergeEntries(stored: Entry[], read: Entry[]): Entry[] {
  const merged: Entry[] = [];
  const inOrder = [...stored, ...read].sort((a, b) => sliceOf(a.first) - sliceOf(b.first) || a.kind - b.kind);
  for (const entry of inOrder) {
    const twin = merged.at(-1);
    if (!twin || !isSameSlot(twin, entry)) {
      merged.push({ ...entry });
      continue;
    }
    twin.first = Math.min(twin.first, entry.first);
    twin.last = Math.max(twin.last, entry.last);
    twin.count = Math.max(twin.count, entry.count);
    twin.ms = Math.max(twin.ms, entry.ms);
  }
  return merged;
}

/**
 * A read always covers whole slices, so two reads of one slice show the same requests, or one of them lacks some. The
 * larger count and the wider times are kept. So a repeated read changes nothing, and a log that has lost rows takes
 * nothing away, in whatever order the reads arrive. The stored queries stay ahead of the new ones.
 */
export function mergeQueries(stored: QueryDay[], read: QueryDay[]): QueryDay[] {
  const keyOf = ({ day, variant_id }: QueryDay): string => `${day} ${variant_id}`;
  const merged = new Map(stored.map((query) => [keyOf(query), query]));
  for (const query of read) {
    const before = merged.get(keyOf(query));
    merged.set(keyOf(query), { ...(before ?? query), entries: mergeEntries(before?.entries ?? [], query.entries) });
  }
  return [...merged.values()];
}
