import * as z from "zod";
import { inBatches } from "../../runtime/batches.ts";
import { literal } from "../../runtime/clickhouse.ts";
import { wholeNumber } from "../../runtime/json.ts";
import { DAY } from "../../runtime/time.ts";
import type { Activity } from "../checking/thresholds.ts";
import type { EventsTable } from "../projects/events-table.ts";

/** On its way to a shard the list can become a syntax tree of four elements an id, and a tree may have 50,000. */
const IDS_A_STATEMENT = 5000;

/** A root with its children, at some time. */
interface Moment {
  family: string[];
  at: Date;
}

export interface PastActivity extends Activity {
  /** Of its events, in epoch seconds; absent with none. */
  first?: number;
  last?: number;
}

const counts = z.object({ scan: wholeNumber, events: wholeNumber, days: wholeNumber, first: z.int(), last: z.int() });

/** Ids are cast to this, so that the table's index is used. */
export async function projectType(table: EventsTable): Promise<string> {
  const { type } = await table.clickhouse.one(z.object({ type: z.string() }), {
    sql: `SELECT toTypeName(assumeNotNull(any(${table.project}))) AS type FROM ${table.table.sql} WHERE 0`,
    seconds: 10,
  });
  return type;
}

/**
 * Each scan's exact activity in the window before it. The scans travel in the statement's text, since parameters are
 * limited to 128 KB and a read-only user has no table to put them in. Each statement reads only its own
 * projects, so the events are passed over about once.
 */
export async function measureActivity<Scan extends Moment>(
  table: EventsTable,
  scans: Scan[],
  windowDays: number,
): Promise<(Scan & PastActivity)[]> {
  if (!scans.length) return [];
  const type = await projectType(table);
  const measured = scans.map((scan) => ({ ...scan, events: 0, days: 0 }));
  for await (const batch of inBatches(measured, { bytes: IDS_A_STATEMENT, size: ({ family }) => family.length })) {
    const members = batch.flatMap(({ family, at }, index) => family.map((id) => [id, index, at.getTime()]));
    const times = batch.map(({ at }) => at.getTime()).sort((a, b) => a - b);
    const rows = await table.clickhouse.rows(counts, {
      sql: `
        WITH _members AS (
          SELECT accurateCastOrNull(member.1, {type:String}) AS _project, member.2 AS scan, member.3 AS scanned_ms
          FROM (SELECT arrayJoin(JSONExtract(${literal(JSON.stringify(members))}, 'Array(Tuple(String, UInt32, Int64))')) AS member)
          WHERE _project IS NOT NULL
        )
        SELECT scan, count() AS events, uniqExact(toDate(_time)) AS days,
          toUnixTimestamp(min(_time)) AS first, toUnixTimestamp(max(_time)) AS last
        FROM (
          SELECT ${table.project} AS _project, toDateTime64(${table.time}, 6, 'UTC') AS _time FROM ${table.table.sql}
          WHERE ${table.project} IN (SELECT assumeNotNull(_project) FROM _members)
            AND ${table.time} BETWEEN fromUnixTimestamp64Milli({from:Int64}, 'UTC') AND fromUnixTimestamp64Milli({to:Int64}, 'UTC')
        ) AS e
        INNER JOIN _members USING _project
        WHERE toUnixTimestamp64Micro(_time) BETWEEN (scanned_ms - {window_ms:Int64}) * 1000 AND scanned_ms * 1000
        GROUP BY scan`,
      params: { type, from: (times[0] ?? 0) - windowDays * DAY, to: times.at(-1), window_ms: windowDays * DAY },
      seconds: 780,
      settings: { max_query_size: "8000000", max_rows_to_read: "0", max_bytes_to_read: "0" },
    });
    for (const { scan, ...activity } of rows) Object.assign(batch[scan] ?? {}, activity);
  }
  return measured;
}
