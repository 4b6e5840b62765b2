// The one definition of a request and of a variant, as SQL. Every read of demand from the log goes through here.

import { literal, tupleFields } from "../../runtime/clickhouse-sql.ts";
import { QUICK_MS } from "../forecast/history.ts";
import { KIND } from "./demand.ts";
import type { Flaw } from "./flaws.ts";
import type { Reader } from "./reader.ts";
import type { Span } from "./spans.ts";
import { SLICE } from "./spans.ts";
import { shapeHash, tagSql } from "./tags.ts";
import { asWritten, MARK } from "./unparsable.ts";

const MAX_QUERY_BYTES = 256 * 1024;

export const IS_FINISHED = "type = 'QueryFinish' AND is_initial_query";
export const IS_SELECT = "query_kind = 'Select'";
const HAS_QUERY = "variant NOT IN ('', 'null')";

/** `ofRow` looks at a row of the log. `ofVariant` looks only at `project_id` and `variant`, and so can wait until rows are grouped. */
export interface Filter {
  ofRow?: string;
  ofVariant?: string;
}
export type FilterName = "project" | "query" | "only" | "ignore" | "barred";

/** A condition on `project_id`. The ids are one literal, however many, and `materialize` keeps them so. */
export function isAmong(ids: string[]): string {
  return ids.length
    ? `(project_id IN (SELECT arrayJoin(JSONExtract(materialize(${literal(JSON.stringify(ids))}), 'Array(String)'))))`
    : "0";
}

/** All that a user's finished SELECT must pass to be a request. The funnel counts what each of these leaves. */
export function requestFilters({ profile, barred }: Reader): Record<FilterName, Filter> {
  const { meetsOnly, isIgnored } = tagSql(profile);
  const isStorable = `NOT multiSearchAny(project_id, ['\\0', ${literal(MARK)}])`;
  return {
    project: { ofVariant: `project_id != '' AND lengthUTF8(project_id) <= 128 AND ${isStorable}` },
    query: { ofVariant: `${HAS_QUERY} AND length(variant) <= ${MAX_QUERY_BYTES}` },
    only: meetsOnly,
    ignore: { ofRow: `NOT ${isIgnored.ofRow}`, ofVariant: `NOT ${isIgnored.ofVariant}` },
    barred: { ofVariant: `NOT ${isAmong(barred)}` },
  };
}

/** For spans in rising order. `event_date` is in the server's time zone, hence a day to spare at each end. */
export function loggedIn(spans: Span[]): string {
  const dateOf = (time: number | undefined): string => `toDate(toDateTime(${time}))`;
  const inSpans = spans.map(([from, to]) => `event_time BETWEEN ${from} AND ${to}`).join(" OR ");
  return `event_date BETWEEN ${dateOf(spans[0]?.[0])} - 1 AND ${dateOf(spans.at(-1)?.[1])} + 1 AND (${inSpans})`;
}

const REQUEST = tupleFields("request", ["kind", "time", "ms", "id"]);

function eachRequest(value: string): string {
  return `arrayMap(request -> ${value}, logged)`;
}

/** The first fields of an entry. Its last time, its count and its slowest duration follow. */
export const ENTRY = tupleFields("entry", ["kind", "time"]);

/** The entries of a variant, from its array `logged`: one for each request, or one for each slice and kind. */
const ENTRIES = {
  request: eachRequest(`(${REQUEST.kind}, ${REQUEST.time}, ${REQUEST.time}, 1, ${REQUEST.ms})`),
  slice: `arrayZip(${[
    eachSlot("min", REQUEST.kind),
    eachSlot("min", REQUEST.time),
    eachSlot("max", REQUEST.time),
    eachSlot("sum", "toUInt32(1)"),
    eachSlot("max", REQUEST.ms),
  ].join(", ")})`,
};

/** Aggregates a value over the requests of each slice and kind. Every such array has the same order. */
function eachSlot(aggregate: "min" | "max" | "sum", value: string): string {
  const slots = eachRequest(`intDiv(${REQUEST.time}, ${SLICE}) * 10 + ${REQUEST.kind}`);
  return `tupleElement(arrayReduce('${aggregate}Map', [${slots}], [${eachRequest(value)}]), 2)`;
}

/**
 * A row for each exact query that was logged in the spans, as `byText` takes them. Requests that are meant for us and
 * cannot be used have a `flaw`, and neither a project nor a query.
 */
export function loggedQueries(reader: Reader, spans: Span[], entryFor: keyof typeof ENTRIES): string {
  const tags = tagSql(reader.profile);
  const { project, query, ...choices } = requestFilters(reader);
  const isChosen = (part: keyof Filter): string =>
    Object.values(choices)
      .flatMap((filter) => filter[part] ?? [])
      .join(" AND ");
  const flaws: [Flaw, string][] = [
    ["not_json", "is_broken"],
    ["no_project", "project_id = ''"],
    ["bad_project", `NOT (${project.ofVariant})`],
    ["too_long", `NOT (${query.ofVariant})`],
  ];
  // A tagged query with no project is not meant for us. In a log with no tags, the share of those is shown.
  const isMeant = `${HAS_QUERY} AND ${isChosen("ofVariant")} AND ${reader.untagged ? "1" : "project_id != ''"}`;
  const isSampled = reader.share < 1 ? `cityHash64(project_id) % 1000000 < ${Math.ceil(reader.share * 1e6)}` : "1";
  return `
    SELECT multiIf(${flaws.map(([flaw, test]) => `${test}, '${flaw}'`).join(", ")}, '') AS flaw, if(flaw = '', project_id, '') AS project,
      sipHash64(project_id, variant) AS variant_id, ${shapeHash(reader.profile)} AS shape_hash,
      -- The application gets its own spelling back: 1.0 and 1 need not be the same key in its cache.
      ${asWritten("multiIf(flaw != '', '', JSONExtractRaw(spelt) = variant, spelt, variant)")} AS query,
      ${ENTRIES[entryFor]} AS entries
    FROM (
      -- No subquery stands between the log and the grouping. On a cluster each node then groups its own rows, where it
      -- would otherwise send every comment to one node.
      WITH ${tags.parsed}, ${tags.project} AS project_id, ${tags.variant} AS variant, ${tags.spelling} AS spelling,
        if(project_id = '', ${tags.isBroken}, 0) AS is_broken, toUnixTimestamp(event_time) AS time,
        ${reader.hasDurations ? "toUInt32(ifNull(query_duration_ms, 0))" : "toUInt32(0)"} AS ms,
        ${tags.isHit} OR ${reader.hasQueryCacheUsage ? "ifNull(query_cache_usage = 'Read', 0)" : "0"} AS is_hit,
        multiIf(${tags.isOurs}, ${KIND.warm}, is_hit, ${KIND.hit}, ms BETWEEN 1 AND ${QUICK_MS - 1}, ${KIND.quick}, ${KIND.computed}) AS kind,
        is_broken OR if(kind = ${KIND.warm}, NOT is_hit, ${isChosen("ofRow")}) AS is_counted
      SELECT project_id, variant, is_broken, anyIf(spelling, spelling != variant) AS spelt,
        -- Several replicas may show one request.
        arrayDistinct(groupArrayIf((kind, time, ms, cityHash64(query_id)), is_counted)) AS logged
      FROM ${reader.sourceWhere?.(`${IS_FINISHED} AND ${loggedIn(spans)}`) ?? reader.source}
      ${tags.joined}
      ${reader.takesPrewhere ? "PREWHERE" : "WHERE"} ${IS_FINISHED} AND ${loggedIn(spans)}
      ${reader.takesPrewhere ? "WHERE" : "AND"} ${IS_SELECT} AND ${tags.mayCount} AND ${isSampled}
      GROUP BY project_id, variant, is_broken
      -- One expression that rests on an aggregate. ClickHouse would move a plain filter down, and parse each row again.
      HAVING if(empty(logged), 0, is_broken OR (${isMeant}))
    )`;
}
