// The four kinds of table that users bring.

import type * as z from "zod";
import { asBoolean, asCount, asId, asText, isBlank } from "../../files/cells.ts";
import type { FileKind } from "../../files/read.ts";
import type { EventRow, LogRow } from "../../local/clickhouse-tables.ts";
import { describeIssues } from "../../runtime/errors.ts";
import { newProjectId, storableText } from "../../runtime/ids.ts";
import type { ScanRecord } from "../../suggestions/evidence/history.ts";
import type { PlacedProject, ProjectInput } from "../../suggestions/projects/upsert.ts";
import { TENANT_COLUMNS_OF_LOG } from "../../warming/demand/untagged.ts";

const MB = 1_000_000;

function ownNames(...columns: string[]): Record<string, string[]> {
  return Object.fromEntries(columns.map((column) => [column, [column]]));
}

function checked(schema: z.ZodType, text: string): string {
  const { error } = schema.safeParse(text);
  if (error) throw new Error(describeIssues(error));
  return text;
}

const LATEST = Date.UTC(2105, 0);

/** A wrong clock's time stays outside every window, but within what ClickHouse's DateTime holds. */
export function withinDateTime(time: number): number {
  return Math.min(Math.max(time, 0), LATEST);
}

const NAME = storableText.max(1000);
const FLAGS = { ingested_event: true, ai_approved: false, set_up: false } as const;
const TIMES = ["last_engaged_at", "last_member_login_at", "last_seen_at"] as const;

/** An empty cell means none, or a flag's default. A column that the file lacks keeps its stored value. */
export const projectsFile: FileKind<PlacedProject> = {
  names: { id: ["id", "project_id", "team_id"], ...ownNames("name", "parent_id", ...Object.keys(FLAGS), ...TIMES) },
  required: ["id"],
  maxRows: 2_000_000,
  maxBytes: 500 * MB,
  reportIgnored: true,
  convert({ place, cells, read, time }) {
    const id = (value: unknown): string => checked(newProjectId, asId(value));
    const project: ProjectInput = { id: read("id", id) };
    if ("name" in cells) project.name = read("name", (value) => checked(NAME, asText(value).trim())) || null;
    if ("parent_id" in cells) project.parent_id = read("parent_id", isBlank) ? null : read("parent_id", id);
    for (const flag of Object.keys(FLAGS) as (keyof typeof FLAGS)[]) {
      if (flag in cells) project[flag] = read(flag, isBlank) ? FLAGS[flag] : read(flag, asBoolean);
    }
    for (const column of TIMES) {
      if (column in cells) project[column] = read(column, isBlank) ? null : new Date(time(column)).toISOString();
    }
    return { place, project };
  },
};

export type EventColumns = Partial<Record<"projectColumn" | "timeColumn" | "nameColumn", string>>;

export function eventsFile({ projectColumn, timeColumn, nameColumn }: EventColumns = {}): FileKind<EventRow> {
  return {
    names: {
      project: projectColumn ? [projectColumn] : ["team_id", "project_id"],
      time: [timeColumn ?? "timestamp"],
      name: nameColumn ? [nameColumn] : ["event", "event_name"],
    },
    required: ["project", "time", ...(nameColumn ? ["name"] : [])],
    maxRows: 20_000_000,
    maxBytes: 4000 * MB,
    convert: ({ read, time }) => [read("project", asId), withinDateTime(time("time")), read("name", asText).trim()],
  };
}

const LOG_TYPES = ["QueryStart", "QueryFinish", "ExceptionBeforeStart", "ExceptionWhileProcessing"];

/** By name, or by the number that Parquet holds. */
function asLogType(value: unknown): string {
  const text = asText(value).trim().toLowerCase();
  const type = LOG_TYPES.find((name, index) => text === name.toLowerCase() || text === String(index + 1));
  if (!type) throw new Error(`"${value}" is not one of ${LOG_TYPES.join(", ")}`);
  return type;
}

function asQueryKind(value: unknown): string {
  const kind = asText(value).trim();
  if (/[^a-z]/i.test(kind)) throw new Error(`"${kind}" is not a kind of query, such as Select`);
  return kind.replace(/^select$/i, "Select");
}

/** At least 1, since the table keeps 0 for a duration that is unknown. */
function asDuration(value: unknown): number {
  const text = asText(value).trim();
  if (/^[1-9]\d{0,2}[.,]\d{3}$/.test(text))
    throw new Error(`"${text}" could be thousands or a fraction. Write whole milliseconds, with no separator`);
  if (!/^(\d{1,9}([.,]\d+)?|\d([.,]\d+)?E\+0[0-8])$/i.test(text))
    throw new Error(`"${text}" is not a number of milliseconds`);
  return Math.max(Math.round(Number(text.replace(",", "."))), 1);
}

/** By name, or by the number that Parquet holds. */
function isQueryCacheRead(value: unknown): boolean {
  return ["read", "3"].includes(asText(value).trim().toLowerCase());
}

/** Without the optional columns, each row is one finished, initial SELECT. */
export const queryLogFile: FileKind<LogRow> = {
  names: ownNames(
    "event_time",
    "log_comment",
    "query_id",
    "type",
    "is_initial_query",
    "query_kind",
    "query_duration_ms",
    "query_cache_usage",
  ),
  required: ["event_time", "log_comment"],
  tuples: ["transaction_id"],
  maxRows: 5_000_000,
  maxBytes: 2000 * MB,
  convert: ({ place, cells, read, time }) => [
    read("query_id", asText).trim() || `row ${place}`,
    withinDateTime(time("event_time")),
    "type" in cells ? read("type", asLogType) : "QueryFinish",
    !("is_initial_query" in cells) || read("is_initial_query", asBoolean),
    "query_kind" in cells ? read("query_kind", asQueryKind) : "Select",
    read("log_comment", asText),
    read("query_duration_ms", isBlank) ? 0 : read("query_duration_ms", asDuration),
    read("query_cache_usage", isQueryCacheRead),
  ],
};

/** A log that is read by its SQL. `tenant` is a column of the file only if it is one of the log's own. */
export function untaggedLogFile(tenant: string): FileKind<LogRow> {
  const { log_comment: _, ...names } = queryLogFile.names;
  const more = ["query", ...(TENANT_COLUMNS_OF_LOG.includes(tenant) ? [tenant] : [])];
  return {
    ...queryLogFile,
    names: { ...names, ...ownNames(...more) },
    required: ["event_time", ...more],
    convert(row) {
      const [id, time, type, isInitial, kind, , ms, fromQueryCache] = queryLogFile.convert(row);
      const untagged = Object.fromEntries(more.map((column) => [column, row.read(column, asText).trim()]));
      return [id, time, type, isInitial, kind, "", ms, fromQueryCache, untagged];
    },
  };
}

export const scansFile: FileKind<ScanRecord> = {
  names: { project_id: ["project_id", "team_id"], ...ownNames("scanned_at", "items", "scouts_created") },
  required: ["project_id", "scanned_at", "items"],
  maxRows: 5_000_000,
  maxBytes: 500 * MB,
  reportIgnored: true,
  convert: ({ read, time }) => ({
    project_id: read("project_id", asId),
    scanned_at: new Date(withinDateTime(time("scanned_at"))),
    items: read("items", asCount),
    scouts_created: read("scouts_created", isBlank) ? 0 : read("scouts_created", asCount),
  }),
};
