// The projects that ticks would consider under some settings, and which of them are quiet.

import sql from "sql-template-tag";
import * as z from "zod";
import { ServiceError } from "../../runtime/errors.ts";
import { wholeNumber } from "../../runtime/json.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import { DAY } from "../../runtime/time.ts";
import { isAudited, isQuiet, ruleInForce } from "../checking/thresholds.ts";
import { isEligible, roots } from "../projects/eligibility.ts";
import type { EventsTable } from "../projects/events-table.ts";
import { inWindow } from "../projects/events-table.ts";
import { familyIds } from "../projects/projects.ts";
import type { ScanSettings } from "../settings.ts";
import { MONTH_DAYS } from "./bill.ts";

const PAGE = 100_000;

const root = z.object({
  id: z.string(),
  family: z.array(z.string()),
  allowlisted: z.boolean(),
  seen_at: z.date().nullable(),
});

export interface Member extends z.infer<typeof root> {
  /** It is under a threshold, and not allowlisted. */
  isQuiet: boolean;
  /** A check would find it quiet, and it is not audited. */
  isSkipped: boolean;
  /** Allowlisted or audited, and so scanned at every check. */
  isAlwaysScanned: boolean;
}

type Counted = [events: number, dates: number[]];

/** Each id's events and their dates, in each of `windows`, which are in days. */
export interface FleetEvents {
  windows: number[];
  ofId: Map<string, Counted[]>;
}

export async function countEvents(table: EventsTable, windows: number[], now: Date): Promise<FleetEvents> {
  const longest = inWindow(table, Math.max(...windows, MONTH_DAYS), now);
  const counts = windows.map((days) => {
    const inside = `${table.time} >= fromUnixTimestamp64Milli(toInt64(${now.getTime() - days * DAY}), 'UTC')`;
    return `(countIf(${inside}), groupUniqArrayIf(toUInt32(toDate(${table.time}, 'UTC')), ${inside}))`;
  });
  const rows = await table.clickhouse.rows(
    z.object({ _id: z.string().nullable(), _counts: z.array(z.tuple([wholeNumber, z.array(z.int())])) }),
    {
      sql: `
      SELECT toString(${table.project}) AS _id, [${counts.join(", ")}] AS _counts FROM ${table.table.sql} WHERE ${longest.sql} GROUP BY ${table.project}
      UNION ALL
      -- An answer that was cut short would make every project that it lacks look quiet, so it must hold this row too.
      SELECT NULL, []`,
      params: longest.params,
      seconds: 780,
      settings: {
        max_rows_to_read: "0",
        max_bytes_to_read: "0",
        output_format_json_named_tuples_as_objects: 0,
        wait_end_of_query: 1,
      },
    },
  );
  if (!rows.some(({ _counts }) => !_counts.length)) throw new ServiceError("ClickHouse", "the answer was cut short");
  return { windows, ofId: new Map(rows.flatMap(({ _id, _counts }) => (_id ? [[_id, _counts]] : []))) };
}

export async function readFleet(
  db: Postgres,
  events: FleetEvents,
  settings: ScanSettings,
  now: Date,
): Promise<Member[]> {
  const pages: z.infer<typeof root>[][] = [];
  do {
    pages.push(
      await db.rows(
        root,
        sql`select p.id, ${familyIds} as family, p.tier = 0 as allowlisted, p.seen_at from ${roots(settings, now)} p
          where ${isEligible(settings)} and p.id > ${pages.at(-1)?.at(-1)?.id ?? ""} order by p.id limit ${PAGE}`,
      ),
    );
  } while (pages.at(-1)?.length === PAGE);

  const window = events.windows.indexOf(settings.activity_window_days);
  return pages.flat().map((one) => {
    const counts = one.family.flatMap((id) => events.ofId.get(id)?.slice(window, window + 1) ?? []);
    const activity = {
      events: counts.reduce((sum, [count]) => sum + count, 0),
      days: new Set(counts.flatMap(([, dates]) => dates)).size,
    };
    const isAlwaysScanned = one.allowlisted || isAudited(one.id, settings);
    const quiet = !one.allowlisted && isQuiet(activity, ruleInForce(settings));
    return { ...one, isQuiet: quiet, isAlwaysScanned, isSkipped: quiet && !isAlwaysScanned };
  });
}

export const LEAST_AUDIT_SHARE = 0.05;
const ENOUGH_AUDITS = 10;

export interface Audits {
  quiet: number;
  /** The quiet projects that `audit_share` picks. */
  picked: number;
  /** The least round share that would pick enough to learn from. */
  advised_share: number;
}

export function auditsAmong(fleet: Member[], settings: ScanSettings): Audits {
  const quiet = fleet.filter((one) => one.isQuiet);
  const pickedAt = (audit_share: number): number => quiet.filter(({ id }) => isAudited(id, { audit_share })).length;
  return {
    quiet: quiet.length,
    picked: pickedAt(settings.audit_share),
    advised_share: [LEAST_AUDIT_SHARE, 0.1, 0.2, 0.5].find((share) => pickedAt(share) >= ENOUGH_AUDITS) ?? 1,
  };
}
