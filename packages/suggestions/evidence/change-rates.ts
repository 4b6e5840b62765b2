// How often projects would be scanned under `unchanged_refresh_days`, from replaying the checks of their past weeks.

import * as z from "zod";
import { stableFraction } from "../../runtime/hash.ts";
import { wholeNumber } from "../../runtime/json.ts";
import { DAY, DAY_SECONDS, epochSeconds, plus } from "../../runtime/time.ts";
import type { Counts } from "../checking/changes.ts";
import { compareWithLastScan } from "../checking/changes.ts";
import { asCounts, COUNTED_EVENTS, keptOf, LISTING, listing, nameColumns, nameSql } from "../checking/name-counts.ts";
import type { EventsTable } from "../projects/events-table.ts";
import { inWindow } from "../projects/events-table.ts";
import type { ScanSettings } from "../settings.ts";
import { FLEET_READ_SETTINGS, projectType, withMembers } from "./families.ts";

const SAMPLED_IDS = 1000;
/** As many past checks are replayed as fit in this many days, within these bounds. */
const PAST = { days: 84, leastChecks: 2, mostChecks: 28 };

export interface PastChecks {
  /** For each sampled root, its counts at each check, from the oldest whose window the events cover to now. */
  roots: Counts[][];
  /** How many checks that is. */
  checks: number;
}

/** `ago` counts checks back from now. */
const row = listing.extend({ root: wholeNumber, ago: wholeNumber, first: z.int() });

function sampleOf(families: string[][]): string[][] {
  let ids = 0;
  return families
    .map((family) => ({ family, draw: stableFraction(`changes:${family[0]}`) }))
    .sort((a, b) => a.draw - b.draw)
    .map(({ family }) => family)
    .filter((family) => {
      ids += family.length;
      return ids - family.length < SAMPLED_IDS;
    });
}

/** One read, for an even sample of the roots. Each family is a root and its children. */
export async function readPastChecks(
  table: EventsTable,
  families: string[][],
  { refresh_days: refresh, activity_window_days: window }: ScanSettings,
  now: Date,
): Promise<PastChecks> {
  const sample = sampleOf(families);
  if (!sample.length) return { roots: [], checks: 0 };
  const furthest = Math.min(Math.max(Math.floor(PAST.days / refresh), PAST.leastChecks), PAST.mostChecks);
  const whole = inWindow(table, furthest * refresh + window, now);
  const moments = sample.map((family) => ({ family, at: now }));
  const end = `(${epochSeconds(now)} - toInt64(ago) * ${refresh * DAY_SECONDS})`;
  const rows = await table.clickhouse.rows(row, {
    sql: `
      ${withMembers(moments, await projectType(table))}
      SELECT root, ago, min(_first) AS first, ${LISTING}
      FROM (
        SELECT root, ago, _name, ${nameColumns(end)}, toUnixTimestamp(min(_time)) AS _first,
          row_number() OVER (PARTITION BY root, ago ORDER BY _is_established DESC, _events DESC, _key) AS _place
        FROM (
          SELECT root, _name, _time, ${epochSeconds(now)} - toUnixTimestamp(_time) AS _age
          FROM (
            SELECT ${table.project} AS _project, ${nameSql(table)} AS _name, toDateTime(${table.time}, 'UTC') AS _time
            FROM ${table.table.sql} WHERE ${table.project} IN (SELECT assumeNotNull(_project) FROM _members) AND ${whole.sql}
          ) AS e
          INNER JOIN _members USING _project
        )
        -- Each event is in the window of a few checks.
        ARRAY JOIN range(
          toUInt32(greatest(ceil((_age - ${window * DAY_SECONDS}) / ${refresh * DAY_SECONDS}), 0)),
          toUInt32(least(intDiv(_age, ${refresh * DAY_SECONDS}), ${furthest}) + 1)) AS ago
        GROUP BY root, ago, _name
      )
      GROUP BY root, ago`,
    params: whole.params,
    seconds: 780,
    settings: { ...FLEET_READ_SETTINGS, output_format_json_named_tuples_as_objects: 0, wait_end_of_query: 1 },
  });

  // A window that starts before the events do would look like growth.
  const daysOfEvents =
    (epochSeconds(now) - rows.reduce((least, { first }) => Math.min(least, first), Infinity)) / DAY_SECONDS;
  const checks = Math.min(Math.max(Math.floor((daysOfEvents + 1 - window) / refresh), 0), furthest) + 1;
  const found = new Map(rows.map((one) => [`${one.root} ${one.ago}`, one]));
  const roots = sample.map((_, root) =>
    Array.from({ length: checks }, (_, step) => {
      const ago = checks - 1 - step;
      const { listed = [], total = 0, most_unlisted = 0 } = found.get(`${root} ${ago}`) ?? {};
      const at = plus(now, -ago * refresh * DAY).toISOString();
      return asCounts(listed, { at, window_days: window, total, most_unlisted });
    }),
  );
  return { roots, checks };
}

/** How many checks after a scan its batch is too old. */
export function checksToExpiry({ unchanged_refresh_days, refresh_days }: ScanSettings): number {
  return Math.max(Math.ceil(unchanged_refresh_days / refresh_days), 1);
}

/** The share of one root's checks that end in a scan. Checks that find it under the threshold of events are left out. */
export function scannedShare(past: Counts[], settings: ScanSettings): number {
  const toExpiry = checksToExpiry(settings);
  const [first, ...later] = past.filter(({ total }) => total >= settings.min_events_in_window);
  if ((past.at(-1)?.total ?? 0) >= COUNTED_EVENTS) return 1;
  if (!first || !later.length) return 1 / toExpiry;

  let scans = 0;
  let skips = 0;
  let last = keptOf(first);
  for (const counted of later) {
    if (!compareWithLastScan(last, counted, settings.unchanged_refresh_days).reason) {
      skips++;
    } else {
      scans++;
      skips = 0;
      last = keptOf(counted);
    }
  }
  // The skips since the last scan count as their share of the scan that the batch's age will bring.
  return (scans + skips / toExpiry) / later.length;
}
