import { tupleFields } from "../../runtime/clickhouse.ts";
import type { Profile } from "../application/profile.ts";
import { QUICK_MS, SLOW_MS } from "../forecast/history.ts";

/**
 * What a logged request was. The rollup's `kind` has the same numbers. A `quick` one has no flag, but may be a hit; that
 * depends on its variant's earlier requests, so it is kept apart until `withHitsBySpeed` has them all.
 */
export const KIND = { computed: 0, hit: 1, warm: 2, quick: 6 } as const;

/** An entry stands for a variant's requests of one kind that are close in time. `slowestMs` is 0 if it is unknown. */
export const ENTRY = tupleFields("entry", ["kind", "first", "last", "count", "slowestMs"]);
/** The type of an array of them. */
export const ENTRIES = "'Array(Tuple(UInt8, UInt32, UInt32, UInt32, UInt32))'";

/**
 * Takes rows with the columns of `withMovingDates`, and leaves no entry `quick`. One that is far faster than an earlier
 * computation is a hit. So is a warm that is as fast, which is dropped, since it computed nothing.
 */
export function withHitsBySpeed({ dates }: Profile, variants: string): string {
  // With no dates there is no `dated_on` yet. A subquery of its own to add one would slow the planning of every read.
  // A column that a lambda names is copied for each element, so `slow_since` goes in as an array of its own.
  return `
    SELECT project_id, variant_id, shape_hash, query, ${dates.length ? "dated_on" : "0 AS dated_on"},
      arrayFilter(
        (_, entry, is_hit) -> NOT (${ENTRY.kind} = ${KIND.warm} AND is_hit),
        arrayMap(
          (entry, is_hit) -> (multiIf(is_hit, ${KIND.hit}, ${ENTRY.kind} = ${KIND.quick}, ${KIND.computed}, ${ENTRY.kind}), ${ENTRY.first}, ${ENTRY.last}, ${ENTRY.count}, ${ENTRY.slowestMs}),
          found.entries, are_hits),
        found.entries, are_hits
      ) AS entries,
      arrayMin(entry -> if(${ENTRY.kind} != ${KIND.hit} AND ${ENTRY.slowestMs} >= ${SLOW_MS}, ${ENTRY.first}, 0xFFFFFFFF), found.entries) AS slow_since,
      arrayMap(
        (entry, since) -> ${ENTRY.slowestMs} BETWEEN 1 AND ${QUICK_MS - 1} AND ${ENTRY.first} >= since,
        found.entries, arrayWithConstant(length(found.entries), slow_since)
      ) AS are_hits
    FROM (${variants}) AS found`;
}
