// Counts a window's events by name, within bounds that hold whatever a tenant sends.

import * as z from "zod";
import { wholeNumber } from "../../runtime/json.ts";
import { DAY_SECONDS, epochSeconds } from "../../runtime/time.ts";
import { type EventsTable, inWindow } from "../projects/events-table.ts";
import type { Counts } from "./changes.ts";
import { ESTABLISHED, SILENT_DAYS } from "./changes.ts";

/** A project with this many events in its window is not compared, and so is always scanned. */
export const COUNTED_EVENTS = 1_000_000;
/** This many names are kept from a scan. A check lists up to twice as many, so that it has all of those. */
const KEPT_NAMES = 500;

/** Postgres stores neither a NUL nor bytes that are not text. */
export function nameSql(table: EventsTable): string {
  return `leftUTF8(replaceAll(toValidUTF8(left(${table.name}, 400)), '\\0', ' '), 100)`;
}

/** Aggregates the rows of one `_name`, which have a `_time`. `end` is the window's, in epoch seconds. */
export function nameColumns(end: string): string {
  return `
    toString(cityHash64(_name)) AS _key, count() AS _events,
    _events >= ${ESTABLISHED.events} AND uniqUpTo(${ESTABLISHED.days})(toDate(_time, 'UTC')) >= ${ESTABLISHED.days} AS _is_established,
    max(toUnixTimestamp(_time) > ${end} - ${SILENT_DAYS * DAY_SECONDS}) AS _is_recent`;
}

/** Aggregates rows of `nameColumns`, which `_place` ranks, into a `listing`. */
export const LISTING = `
  sum(_events) AS total, maxIf(_events, _place > ${2 * KEPT_NAMES}) AS most_unlisted,
  groupArrayIf((_key, _name, _events, _is_established, _is_recent), _place <= ${2 * KEPT_NAMES}) AS listed`;
const listedName = z.tuple([z.string(), z.string(), wholeNumber, z.coerce.boolean(), z.coerce.boolean()]);
export const listing = z.object({ total: wholeNumber, most_unlisted: wholeNumber, listed: z.array(listedName) });

/** The established come first, and then the busiest. */
export function asCounts(listed: z.infer<typeof listedName>[], about: Omit<Counts, "names">): Counts {
  const names = listed
    .map(([key, name, events, is_established, is_recent]) => ({ key, name, events, is_established, is_recent }))
    .sort((a, b) => Number(b.is_established) - Number(a.is_established) || b.events - a.events);
  return { ...about, names };
}

/**
 * What is kept of a check's counts if its scan succeeds. A name with 1 or 2 events need not be: to become established it
 * must reach 20, which is ten times as many, so it will be found new whether or not we remember it.
 */
export function keptOf(counted: Counts): Counts {
  const isKept = ({ events }: Counts["names"][number], place: number): boolean =>
    place < KEPT_NAMES && events > ESTABLISHED.events / 10;
  const dropped = counted.names.filter((name, place) => !isKept(name, place)).map(({ events }) => events);
  return {
    ...counted,
    names: counted.names.filter(isKept),
    most_unlisted: Math.max(counted.most_unlisted, ...dropped),
  };
}

/** Undefined if the read met its cap on events. The names with the keys in `watched` are always listed. */
export async function readCounts(
  table: EventsTable,
  family: string[],
  watched: string[],
  windowDays: number,
  now: Date,
): Promise<Counts | undefined> {
  const window = inWindow(table, windowDays, now);
  const { listed, ...sums } = await table.clickhouse.one(listing, {
    sql: `
      SELECT ${LISTING}
      FROM (
        SELECT _name, ${nameColumns(String(epochSeconds(now)))},
          row_number() OVER (ORDER BY _key IN {watched:Array(String)} DESC, _is_established DESC, _events DESC, _key) AS _place
        FROM (
          SELECT ${nameSql(table)} AS _name, toDateTime(${table.time}, 'UTC') AS _time FROM ${table.table.sql}
          WHERE ${table.project} IN {family:Array(String)} AND ${window.sql}
          LIMIT ${COUNTED_EVENTS}
        )
        GROUP BY _name
      )`,
    params: { ...window.params, family, watched },
    seconds: 20,
    settings: {
      max_rows_to_read: String(table.guardRows),
      max_threads: 2,
      output_format_json_named_tuples_as_objects: 0,
    },
  });
  if (sums.total >= COUNTED_EVENTS) return undefined;
  return asCounts(listed, { ...sums, at: now.toISOString(), window_days: windowDays });
}
