// An export of ClickHouse's query log.

import { asBoolean, asName, asNameOrEmpty, asUnpadded, isBlank } from "../../files/cells.ts";
import type { FileKind } from "../../files/read.ts";
import type { Row } from "../../files/row.ts";
import type { LogRow } from "../../hosts/local/clickhouse-tables.ts";
import { jsonOrUndefined } from "../../runtime/json.ts";
import { UNDECODED } from "../../runtime/text-files.ts";
import { valueAt } from "../../warming/application/paths.ts";
import type { Profile } from "../../warming/application/profile.ts";
import { TENANT_COLUMNS_OF_LOG } from "../../warming/ingest/untagged.ts";
import { whyFiltered } from "./log-filters.ts";
import { MB, ownNames, withinDateTime } from "./reading.ts";

const LOG_TYPES = ["QueryStart", "QueryFinish", "ExceptionBeforeStart", "ExceptionWhileProcessing"];

/** ClickHouse exports an enum as its name, but to Parquet as its number. */
function asLogType(value: unknown): string {
  const text = asName(value);
  const type = LOG_TYPES.find((name, index) => text.toLowerCase() === name.toLowerCase() || text === String(index + 1));
  if (!type) throw new Error(`"${text}" is not one of ${LOG_TYPES.join(", ")}`);
  return type;
}

function asQueryKind(value: unknown): string {
  const kind = asName(value);
  if (/[^a-z]/i.test(kind)) throw new Error(`"${kind}" is not a kind of query, such as Select`);
  return kind.replace(/^select$/i, "Select");
}

const THOUSANDS = /^([1-9]\d{0,2}([,.'’\s])\d{3}(?:\2\d{3})?)(?:[.,]00?)?$/;

/** 0 if it is unknown, and otherwise at least 1. */
function asDuration(value: unknown): number {
  if (isBlank(value)) return 0;
  const written = asName(value);
  if (typeof value === "string" && /^[1-9]\d{0,2}\.000$/.test(written))
    throw new Error(`"${written}" could be thousands or a fraction. Write whole milliseconds, with no separator`);
  // ClickHouse's durations are whole milliseconds, so groups of three digits are thousands.
  const [, grouped] = (typeof value === "string" && THOUSANDS.exec(written)) || [];
  const text = grouped?.replace(/\D/g, "") ?? written;
  if (!/^(\d{1,9}([.,]\d+)?|\d([.,]\d+)?E\+0[0-8])$/i.test(text))
    throw new Error(`"${text}" is not a number of milliseconds`);
  return Math.max(Math.round(Number(text.replace(",", "."))), 1);
}

/** In Parquet, the enum's value `Read` is 3. */
function isQueryCacheRead(value: unknown): boolean {
  return ["read", "3"].includes(asName(value).toLowerCase());
}

function typeOf(row: Row): string {
  if (row.has("type")) return row.read("type", asLogType);
  const hasFailed = row.read("exception_code", (code) => !isBlank(code) && Number(asName(code)) !== 0);
  return hasFailed ? "ExceptionWhileProcessing" : "QueryFinish";
}

/** The parts of a distributed query have ids of their own, and share its `initial_query_id`. */
function isInitial(row: Row, id: string): boolean {
  if (row.has("is_initial_query")) return row.read("is_initial_query", asBoolean);
  return [id, ""].includes(row.read("initial_query_id", asNameOrEmpty));
}

/** Ids that differ only in characters that were lost would become one project. */
function refuseUndecoded(id: unknown): void {
  if (String(id).includes(UNDECODED)) throw new Error(`the project "${id}" is not UTF-8 text. Save the file as UTF-8`);
}

function logRow(row: Row, comment: string, untagged?: Record<string, string>): LogRow {
  const id = row.read("query_id", asNameOrEmpty) || row.read("initial_query_id", asNameOrEmpty);
  return {
    id: id || `row ${row.place}`,
    time: withinDateTime(row.time("event_time")),
    type: typeOf(row),
    isInitial: isInitial(row, id),
    kind: row.has("query_kind") ? row.read("query_kind", asQueryKind) : "Select",
    comment,
    ms: row.read("query_duration_ms", asDuration),
    fromQueryCache: row.read("query_cache_usage", isQueryCacheRead),
    untagged,
  };
}

const OPTIONAL = [
  "query_id",
  "initial_query_id",
  "type",
  "exception_code",
  "is_initial_query",
  "query_kind",
  "query_duration_ms",
  "query_cache_usage",
  "Settings",
];

/** Where no column says otherwise, a row is a finished, initial SELECT. */
function logKind(needed: string[], convert: (row: Row) => LogRow): FileKind<LogRow> {
  return {
    names: ownNames("event_time", ...needed, ...OPTIONAL),
    required: ["event_time", ...needed],
    hints: {
      log_comment:
        "To judge a log with no tags by its SQL, give `savings` or `report` the option --untagged NAME, where NAME is the column that gives a query's tenant",
    },
    tuples: ["transaction_id"],
    maxRows: 5_000_000,
    maxBytes: 2000 * MB,
    convert,
    whyPartial: (row) => (row.has("Settings") ? row.read("Settings", whyFiltered) : undefined),
  };
}

export function queryLogFile({ tag }: Profile): FileKind<LogRow> {
  function asComment(value: unknown): string {
    const comment = asUnpadded(value);
    if (comment.includes(UNDECODED)) refuseUndecoded(valueAt(jsonOrUndefined(comment), tag.project));
    return comment;
  }
  return logKind(["log_comment"], (row) => logRow(row, row.read("log_comment", asComment)));
}

/** A log that is read by its SQL. `tenant` is a column of the file only if it is one of the log's own. */
export function untaggedLogFile(tenant: string): FileKind<LogRow> {
  const isColumn = TENANT_COLUMNS_OF_LOG.includes(tenant);
  return logKind(isColumn ? ["query", tenant] : ["query"], (row) => {
    const untagged: Record<string, string> = { query: row.read("query", asName) };
    if (isColumn) {
      row.read(tenant, refuseUndecoded);
      untagged[tenant] = row.read(tenant, asNameOrEmpty);
    }
    return logRow(row, "", untagged);
  });
}
