// The one definition of a request and of a variant. Every read of the log goes through here.

import { tupleFields } from "../../runtime/clickhouse.ts";
import { QUICK_MS } from "../forecast/history.ts";
import { ENTRIES, KIND } from "./entries.ts";
import type { Reader } from "./reader.ts";
import { isAmong, isWanted } from "./reader.ts";
import type { Span } from "./spans.ts";
import { inSpans, SLICE } from "./spans.ts";
import { shapeHash, tagSql } from "./tags.ts";

const MAX_QUERY_BYTES = 256 * 1024;

export const IS_FINISHED = "type = 'QueryFinish' AND is_initial_query";
export const IS_SELECT = "query_kind = 'Select'";

/** `ofRow` looks at a row of the log. `ofVariant` looks only at `project_id` and `variant`, and so can wait until rows are grouped. */
export interface Filter {
  ofRow?: string;
  ofVariant?: string;
}
export type FilterName = "project" | "query" | "only" | "ignore" | "deleted";

/** All that a user's finished SELECT must pass to be a request. The funnel counts what each of these leaves. */
export function requestFilters({ profile, deleted }: Reader): Record<FilterName, Filter> {
  const { meetsOnly, isIgnored } = tagSql(profile);
  return {
    project: { ofVariant: "project_id != '' AND lengthUTF8(project_id) <= 128 AND position(project_id, '\\0') = 0" },
    query: { ofVariant: `variant NOT IN ('', 'null') AND length(variant) <= ${MAX_QUERY_BYTES}` },
    only: meetsOnly,
    ignore: { ofRow: `NOT ${isIgnored.ofRow}`, ofVariant: `NOT ${isIgnored.ofVariant}` },
    deleted: { ofVariant: `NOT ${isAmong(deleted)}` },
  };
}

const REQUEST = tupleFields("request", ["kind", "time", "ms", "id"]);

export function loggedIn(spans: Span[]): string {
  return `event_date >= toDate(toDateTime(${spans[0]?.[0]})) - 1 AND ${inSpans("event_time", spans)}`;
}

export interface Grouping {
  /** A row for each `slice` and `kind` too. */
  bySlice?: boolean;
  /** The requests that name no project are kept, with an empty `project_id`, so that they can be counted. */
  keepsStrays?: boolean;
}

/**
 * A row for each variant in spans of rising order: `project_id`, `variant_id`, `shape_hash`, `query` and `entries`,
 * one for each request.
 */
export function loggedVariants(reader: Reader, spans: Span[], { bySlice, keepsStrays }: Grouping = {}): string {
  const tags = tagSql(reader.profile);
  const filters = requestFilters(reader);
  if (keepsStrays) filters.project = { ofVariant: `(project_id = '' OR ${filters.project.ofVariant})` };
  const passesAll = (part: keyof Filter): string =>
    Object.values(filters)
      .flatMap((filter) => filter[part] ?? [])
      .join(" AND ");
  const keys = bySlice ? "slice, kind, project_id" : "project_id";
  return `
    SELECT ${keys}, sipHash64(project_id, variant) AS variant_id, ${shapeHash(reader.profile)} AS shape_hash,
      -- The application gets its own spelling back: 1.0 and 1 need not be the same key in its cache.
      if(JSONExtractRaw(spelt) = variant, spelt, variant) AS query,
      CAST(arrayMap(request -> (${REQUEST.kind}, ${REQUEST.time}, ${REQUEST.time}, 1, ${REQUEST.ms}), logged), ${ENTRIES}) AS entries
    FROM (
      -- No subquery stands between the log and the grouping. On a cluster each node then groups its own rows, where it
      -- would otherwise send every comment to one node.
      WITH ${tags.parsed}, ${tags.project} AS project_id, ${tags.variant} AS variant, ${tags.spelling} AS spelling,
        toUnixTimestamp(event_time) AS time, toUInt32(intDiv(time, ${SLICE}) * ${SLICE}) AS slice,
        ${reader.hasDurations ? "toUInt32(ifNull(query_duration_ms, 0))" : "toUInt32(0)"} AS ms,
        ${tags.isHit} OR ${reader.hasQueryCacheUsage ? "ifNull(query_cache_usage = 'Read', 0)" : "0"} AS is_hit,
        multiIf(${tags.isOurs}, ${KIND.warm}, is_hit, ${KIND.hit}, ms BETWEEN 1 AND ${QUICK_MS - 1}, ${KIND.quick}, ${KIND.computed}) AS kind,
        if(kind = ${KIND.warm}, NOT is_hit, ${passesAll("ofRow")}) AS is_counted
      SELECT ${keys}, variant, anyIf(spelling, spelling != variant) AS spelt,
        -- Several replicas may show one request.
        arrayDistinct(groupArrayIf((kind, time, ms, cityHash64(query_id)), is_counted)) AS logged
      FROM ${reader.sourceWhere?.(`${IS_FINISHED} AND ${loggedIn(spans)}`) ?? reader.source}
      ${reader.takesPrewhere ? "PREWHERE" : "WHERE"} ${IS_FINISHED} AND ${loggedIn(spans)}
      ${reader.takesPrewhere ? "WHERE" : "AND"} ${IS_SELECT} AND ${tags.mayCount} AND ${isWanted(reader)}
      GROUP BY ${keys}, variant
      -- One expression that rests on an aggregate. ClickHouse would move a plain filter down, and parse each row again.
      HAVING if(empty(logged), 0, ${passesAll("ofVariant")})
    )`;
}
