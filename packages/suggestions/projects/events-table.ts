import * as z from "zod";
import { type ClickHouse, connectClickHouse, type Patience } from "../../runtime/clickhouse.ts";
import { identifier, type TableName, tableName } from "../../runtime/clickhouse-sql.ts";
import { type Env, readConfig } from "../../runtime/config.ts";
import { DAY, plus, SECOND } from "../../runtime/time.ts";

/** With no event for this long, a table is an old export, or is no longer filled. */
export const STALE_DAYS = 2;

/** The operator's events table. */
export interface EventsTable {
  clickhouse: ClickHouse;
  table: TableName;
  /** The configured column names. `name` is undefined for a table that has none. */
  columns: { project: string; time: string; name: string | undefined };
  /** The same columns, as SQL. */
  project: string;
  time: string;
  name: string;
  /** An activity read that passes this many rows is given up. */
  guardRows: number;
}

export function connectEventsTable(env: Env, patience?: Patience): EventsTable {
  const config = readConfig(env, {
    EVENTS_TABLE: tableName.prefault("events"),
    EVENTS_PROJECT_COLUMN: z.string().default("team_id"),
    EVENTS_TIME_COLUMN: z.string().default("timestamp"),
    EVENTS_NAME_COLUMN: z.string().default("event"),
    ACTIVITY_GUARD_ROWS: z.coerce.number().int().min(1).default(5_000_000),
  });
  const name = config.EVENTS_NAME_COLUMN === "none" ? undefined : config.EVENTS_NAME_COLUMN;
  return {
    clickhouse: connectClickHouse(env, patience),
    table: config.EVENTS_TABLE,
    columns: { project: config.EVENTS_PROJECT_COLUMN, time: config.EVENTS_TIME_COLUMN, name },
    project: identifier(config.EVENTS_PROJECT_COLUMN),
    time: identifier(config.EVENTS_TIME_COLUMN),
    name: name ? `ifNull(toString(${identifier(name)}), '')` : "''",
    guardRows: config.ACTIVITY_GUARD_ROWS,
  };
}

/** A condition for the `days` up to `now`, both ends included, with its parameters. */
export function inWindow(
  events: EventsTable,
  days: number,
  now: Date,
): { sql: string; params: Record<string, number> } {
  return {
    sql: `${events.time} BETWEEN fromUnixTimestamp64Milli({from:Int64}, 'UTC') AND fromUnixTimestamp64Milli({to:Int64}, 'UTC')`,
    params: { from: plus(now, -days * DAY).getTime(), to: now.getTime() },
  };
}

/** Every project with an event in the `days` up to `now`. An id that is not text comes as a NUL, which is no project's. */
export async function activeProjectIds(events: EventsTable, days: number, now: Date): Promise<string[]> {
  const window = inWindow(events, days, now);
  const rows = await events.clickhouse.rows(z.object({ _id: z.string() }), {
    sql: `SELECT if(isValidUTF8(toString(${events.project})), toString(${events.project}), '\\0') AS _id FROM ${events.table.sql} WHERE ${window.sql}
      GROUP BY ${events.project} HAVING _id != ''`,
    params: window.params,
    seconds: 120,
  });
  return rows.map((row) => row._id);
}

/** Undefined if events are still coming. Otherwise the time of the last up to `now`, or null if there is none. */
export async function endOfEvents(events: EventsTable, now: Date): Promise<Date | null | undefined> {
  const latest = async (days: number, limit: string): Promise<number> => {
    const window = inWindow(events, days, now);
    const { last } = await events.clickhouse.one(z.object({ last: z.int() }), {
      sql: `SELECT toUnixTimestamp(ifNull(max(_time), toDateTime(0))) AS last
        FROM (SELECT toDateTime(${events.time}) AS _time FROM ${events.table.sql} WHERE ${window.sql} ${limit})`,
      params: window.params,
      seconds: 120,
    });
    return last;
  };
  if (await latest(STALE_DAYS, "LIMIT 1")) return undefined;
  const last = await latest(Math.floor(now.getTime() / DAY), "");
  return last ? new Date(last * SECOND) : null;
}
