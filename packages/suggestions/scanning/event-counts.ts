import * as z from "zod";
import { wholeNumber } from "../../runtime/json.ts";
import { type EventsTable, inWindow } from "../projects/events-table.ts";

const EVENT_CAP = 1_000_000;

const namedCount = z.object({
  name: z.string(),
  count: wholeNumber,
  days: wholeNumber,
  /** Whole days since the last one. */
  silent_days: wholeNumber,
  /** Of every name, also those that are not listed. */
  total: wholeNumber,
});
export type NamedCount = z.infer<typeof namedCount>;

export interface EventCounts {
  windowDays: number;
  total: number;
  /** The read stopped at its cap: the counts are lower bounds, and an event's absence proves nothing. */
  capped: boolean;
  /** The 200 most frequent, most frequent first. */
  events: NamedCount[];
}

/** One bounded read of a project's recent events, by name. */
export async function readEventCounts(
  table: EventsTable,
  family: string[],
  windowDays: number,
  now: Date,
): Promise<EventCounts> {
  const window = inWindow(table, windowDays, now);
  // Aggregating into one row tells a project with no events from an answer that was cut off.
  const { events } = await table.clickhouse.one(z.object({ events: z.array(namedCount) }), {
    sql: `
      SELECT groupArray(CAST((_name, count, days, silent_days, total),
        'Tuple(name String, count UInt32, days UInt32, silent_days UInt32, total UInt32)')) AS events
      FROM (
        SELECT _name, count() AS count, uniqExact(toDate(_time, 'UTC')) AS days, sum(count) OVER () AS total,
          intDiv(intDiv({to:Int64}, 1000) - toUnixTimestamp(max(_time)), 86400) AS silent_days
        FROM (
          SELECT leftUTF8(${table.name}, 200) AS _name, toDateTime(${table.time}, 'UTC') AS _time FROM ${table.table.sql}
          WHERE ${table.project} IN {family:Array(String)} AND ${window.sql}
          LIMIT ${EVENT_CAP}
        )
        GROUP BY _name ORDER BY count DESC, _name LIMIT 200
      )`,
    params: { ...window.params, family },
    seconds: 30,
    settings: {
      max_threads: 2,
      output_format_json_named_tuples_as_objects: 1,
    },
  });
  const total = events[0]?.total ?? 0;
  return { windowDays, total, capped: total >= EVENT_CAP, events };
}
