import * as z from "zod";
import { inBatches } from "../../runtime/batches.ts";
import { wholeNumber } from "../../runtime/json.ts";
import { DAY } from "../../runtime/time.ts";
import type { Activity } from "../checking/thresholds.ts";
import type { EventsTable } from "../projects/events-table.ts";
import { FLEET_READ_SETTINGS, type Moment, projectType, withMembers } from "./families.ts";

/** On its way to a shard the list can become a syntax tree of four elements an id, and a tree may have 50,000. */
const IDS_A_STATEMENT = 5000;

const counts = z.object({ root: wholeNumber, events: wholeNumber, days: wholeNumber });

/** Each scan's exact activity in the window before it. Each statement reads only its own projects, so the events are passed over about once. */
export async function measureActivity<Scan extends Moment>(
  table: EventsTable,
  scans: Scan[],
  windowDays: number,
): Promise<(Scan & Activity)[]> {
  if (!scans.length) return [];
  const type = await projectType(table);
  const measured = scans.map((scan) => ({ ...scan, events: 0, days: 0 }));
  for await (const batch of inBatches(measured, { bytes: IDS_A_STATEMENT, size: ({ family }) => family.length })) {
    const times = batch.map(({ at }) => at.getTime()).sort((a, b) => a - b);
    const rows = await table.clickhouse.rows(counts, {
      sql: `
        ${withMembers(batch, type)}
        SELECT root, count() AS events, uniqExact(toDate(_time)) AS days
        FROM (
          SELECT ${table.project} AS _project, toDateTime64(${table.time}, 6, 'UTC') AS _time FROM ${table.table.sql}
          WHERE ${table.project} IN (SELECT assumeNotNull(_project) FROM _members)
            AND ${table.time} BETWEEN fromUnixTimestamp64Milli({from:Int64}, 'UTC') AND fromUnixTimestamp64Milli({to:Int64}, 'UTC')
        ) AS e
        INNER JOIN _members USING _project
        WHERE toUnixTimestamp64Micro(_time) BETWEEN (at_ms - {window_ms:Int64}) * 1000 AND at_ms * 1000
        GROUP BY root`,
      params: { from: (times[0] ?? 0) - windowDays * DAY, to: times.at(-1), window_ms: windowDays * DAY },
      seconds: 780,
      settings: FLEET_READ_SETTINGS,
    });
    for (const { root, ...activity } of rows) Object.assign(batch[root] ?? {}, activity);
  }
  return measured;
}

/** A table's first and last event, in epoch seconds. Both are 0 if it has none. */
export interface EventSpan {
  first: number;
  last: number;
}

export function spanOfEvents({ clickhouse, table, time }: EventsTable): Promise<EventSpan> {
  return clickhouse.one(z.object({ first: z.int(), last: z.int() }), {
    sql: `SELECT toUnixTimestamp(ifNull(toDateTime(min(${time})), toDateTime(0))) AS first,
      toUnixTimestamp(ifNull(toDateTime(max(${time})), toDateTime(0))) AS last FROM ${table.sql}`,
    seconds: 780,
    settings: FLEET_READ_SETTINGS,
  });
}
