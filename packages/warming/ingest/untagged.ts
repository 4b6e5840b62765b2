// A log with no tags. ClickHouse makes a tag for each query out of its SQL, and all else reads the log as usual.
// That tag holds a hash of the text and the dates in it, so no SQL leaves the server.

import { counted, wholePercent } from "../../presentation/words.ts";
import { identifier, literal } from "../../runtime/clickhouse-sql.ts";
import { InputError } from "../../runtime/errors.ts";
import { DATE_WITH_TIME } from "../application/dates.ts";
import { checkProfile } from "../application/profile.ts";
import type { Reader } from "./reader.ts";

/** Any other name is that of a column in the queries' SQL. */
export const TENANT_COLUMNS_OF_LOG = ["user", "quota_key", "current_database"];

/** An export may lack `query_kind`, and each row then passes for a SELECT. */
const IS_NO_SELECT = String.raw`(?i)^\s*(INSERT|ALTER|CREATE|DROP|DELETE|UPDATE|OPTIMIZE|TRUNCATE|SYSTEM|SHOW|DESC|EXPLAIN|SET)`;

const LOG_COMMENT = String.raw`["\x60]?log_comment["\x60]?\s*=\s*'(?:[^'\\]|\\.|'')*'`;
const BEFORE_OTHER_SETTINGS = String.raw`(?i)\b(SETTINGS\s+)${LOG_COMMENT}\s*,\s*`;
const ALONE_OR_AFTER_OTHERS = String.raw`(?i)\s*(?:\bSETTINGS\s|,)\s*${LOG_COMMENT}`;

/**
 * `SETTINGS log_comment = '…'` often holds a user's or a request's id, and changes no result. It goes with its keyword or
 * its comma, so that what is left is the query as it would be written without it.
 */
const WITHOUT_LOG_COMMENT = `
  replaceRegexpAll(replaceRegexpAll(raw.query, ${literal(BEFORE_OTHER_SETTINGS)}, ${literal("\\1")}), ${literal(ALONE_OR_AFTER_OTHERS)}, '')`;

/**
 * ClickHouse writes a query out again with every literal, but none of the comments in which tools put a user's or a
 * trace's id. That takes several times as long as the rest of the read, so it is done only where a comment may start. A
 * text that cannot be parsed, such as one that the log has cut short, is taken as it stands.
 */
const WITHOUT_COMMENTS = `
  if(multiSearchAny(_text, ['--', '/*', '//', '# ', '#!']), ifNull(formatQuerySingleLineOrNull(_text), _text), _text)`;

export function checkTenantName(name: string): string {
  if (!/^[a-z_]\w{0,127}$/i.test(name))
    throw new InputError(
      `--untagged must be ${TENANT_COLUMNS_OF_LOG.join(", ")}, or the bare name of a column that your queries filter by, such as site_id.`,
    );
  return name;
}

/** The ways in which SQL compares a column with one value. Each pattern captures the value. */
function comparisons(name: string): string[] {
  // It may be quoted, be a key of a map or of JSON, have an alias, and end a call or brackets.
  const column = String.raw`\b${name}(?:["\x60]|'(?:,\s*'\w+')?)?[)\]]*(?:\s+(?i:AS)\s+\w+\)?)?`;
  const value = String.raw`('(?:[^'\\]|\\.)*'|-?\d+\b)`;
  const casts = String.raw`(?:\w*\(\s*)*`;
  const isIn = String.raw`${column}\s+(?i:IN)\s*`;
  return [
    String.raw`${column}\s*==?\s*${casts}${value}`,
    String.raw`\bequals\([\w."\x60]*?${column},\s*${casts}${value}`,
    String.raw`\bin\([(\w."\x60]*?${column},\s*(?:tuple)?[(\[]\s*${value}\s*[)\]]`,
    String.raw`${isIn}(?:tuple)?[(\[]+\s*${value}(?:::\w+)?\s*[)\]]`,
    String.raw`${isIn}[(\[]\s*\w+\(\s*${value}[^()]*\)\s*[)\]]`,
    String.raw`${isIn}\(?\s*(?i:_?CAST)\(\s*[(\[]\s*${value}\s*[)\]]`,
    // This is how the log shows a parameter of an array type, on some versions.
    String.raw`${isIn}\(?\s*_CAST\('\[(?:\\')?([^'\\,\]]+)(?:\\')?\]'`,
  ];
}

/** Empty for a query with no tenant, or with several. */
function tenantOf(name: string): string {
  if (TENANT_COLUMNS_OF_LOG.includes(name)) return `toString(raw.${identifier(name)})`;
  const found = comparisons(name).map((pattern) => `extractAll(_sql, ${literal(pattern)})`);
  const values = `arrayDistinct(arrayMap(value -> trim(BOTH '\\'' FROM value), arrayConcat(${found.join(", ")})))`;
  return `if(length(${values}) = 1, ${values}[1], '')`;
}

const PROFILE = checkProfile("--untagged", {
  tag: { project: "tenant", query: "query" },
  dates: ["dates"],
  shape_ignores: ["dates"],
});

/** With no `name`, the log is read by its tags. */
export function asUntagged(reader: Reader, name: string | undefined): Reader {
  if (!name) return reader;
  const comment = `
    concat('{"tenant":', toJSONString(toValidUTF8(${tenantOf(name)})),
      ',"query":{"text":"', hex(sipHash128(replaceRegexpAll(_sql, ${literal(DATE_WITH_TIME)}, '?'))),
      '","dates":', toJSONString(extractAll(_sql, ${literal(DATE_WITH_TIME)})), '}}')`;
  const columns = [
    "type, is_initial_query, event_date, event_time, query_id",
    reader.hasDurations ? "query_duration_ms" : [],
    reader.hasQueryCacheUsage ? "query_cache_usage" : [],
    `if(match(_sql, ${literal(IS_NO_SELECT)}), 'Other', raw.query_kind) AS query_kind`,
    `${comment} AS log_comment`,
  ];
  const sourceWhere = (condition: string): string =>
    `(WITH ${WITHOUT_LOG_COMMENT} AS _text, ${WITHOUT_COMMENTS} AS _sql SELECT ${columns.flat().join(", ")} FROM ${reader.source} AS raw WHERE ${condition})`;
  return {
    ...reader,
    source: sourceWhere("1"),
    sourceWhere,
    profile: PROFILE,
    takesPrewhere: false,
    hasSettings: false,
    untagged: name,
  };
}

export interface Tenancy {
  /** What gave the tenant. */
  name: string;
  /** The finished, initial SELECTs, and the share of them that had a tenant. */
  selects: number;
  with_tenant: number;
  note: string;
}

export function tenancyOf(untagged: string, selects: number, found: number): Tenancy {
  const with_tenant = found / (selects || 1);
  const note = `This is an estimate from the queries' SQL. ${wholePercent(with_tenant)} of the log's ${counted(selects, "SELECT")} had one tenant in ${untagged}, and the rest are left out. To be warmed, the application must tag its queries; see docs/application.md.`;
  return { name: untagged, selects, with_tenant, note };
}
