import type { Profile } from "../application/profile.ts";
import { QUICK_MS, SLOW_MS } from "../forecast/history.ts";

/**
 * What a logged request was. The rollup's `kind` has the same numbers. A `quick` one has no flag, but may be a hit; that
 * depends on its variant's earlier requests, so it is kept apart until `withHitsBySpeed` has them all.
 */
export const KIND = { computed: 0, hit: 1, warm: 2, quick: 6 } as const;

/** Requests of one kind, close in time: the kind, the first and last time, how many, and the slowest, or 0 if unknown. */
export const ENTRIES = "'Array(Tuple(UInt8, UInt32, UInt32, UInt32, UInt32))'";

/**
 * Takes rows with the columns of `withMovingDates`, and leaves no entry `quick`. One that is far faster than an earlier
 * computation is a hit. So is a warm that is as fast, which is dropped, since it computed nothing.
 */
export function withHitsBySpeed({ dates }: Profile, variants: string): string {
  // A column that a lambda names is copied for each element, so `slow_since` goes in as an array of its own.
  return `
    SELECT project_id, variant_id, shape_hash, query, ${dates.length ? "dated_on" : "0 AS dated_on"},
      arrayFilter(
        (entry, was, is_hit) -> NOT (was.1 = ${KIND.warm} AND is_hit),
        arrayMap(
          (entry, is_hit) -> (multiIf(is_hit, ${KIND.hit}, entry.1 = ${KIND.quick}, ${KIND.computed}, entry.1), entry.2, entry.3, entry.4, entry.5),
          found.entries, are_hits),
        found.entries, are_hits
      ) AS entries,
      arrayMin(entry -> if(entry.1 != ${KIND.hit} AND entry.5 >= ${SLOW_MS}, entry.2, 0xFFFFFFFF), found.entries) AS slow_since,
      arrayMap(
        (entry, since) -> entry.5 BETWEEN 1 AND ${QUICK_MS - 1} AND entry.2 >= since,
        found.entries, arrayWithConstant(length(found.entries), slow_since)
      ) AS are_hits
    FROM (${variants}) AS found`;
}
