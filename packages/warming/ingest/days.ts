// The format of a row of `demand_days`: one project's queries on one UTC day, as JSON.

import { DAY_SECONDS } from "../../runtime/time.ts";
import type { QueryDay } from "./demand.ts";

type StoredEntry = [kind: number, firstInDay: number, secondsToLast: number, count: number, ms: number];

/** Most queries have no dates, and a text whose id is their own. Those two are then left out. */
type StoredQuery = [variant_id: string, shape_id: string, entries: StoredEntry[], text_id?: string, dates?: string[]];

function stored({ day, variant_id, shape_id, text_id, dates, entries }: QueryDay): StoredQuery {
  const short = entries.map(
    ({ kind, first, last, count, ms }): StoredEntry => [kind, first - day * DAY_SECONDS, last - first, count, ms],
  );
  return text_id === variant_id ? [variant_id, shape_id, short] : [variant_id, shape_id, short, text_id, dates];
}

/** All must be of one day. */
export function encodeDay(queries: QueryDay[]): string {
  return JSON.stringify(queries.map(stored));
}

/** A selection reads millions of entries that only we write, so they are not checked against a schema. */
export function decodeDay(day: number, json: string): QueryDay[] {
  const start = day * DAY_SECONDS;
  return (JSON.parse(json) as StoredQuery[]).map(([variant_id, shape_id, short, text_id = variant_id, dates = []]) => ({
    day,
    variant_id,
    shape_id,
    text_id,
    dates,
    entries: short.map(([kind, first, toLast, count, ms]) => ({
      kind,
      first: start + first,
      last: start + first + toLast,
      count,
      ms,
    })),
  }));
}
