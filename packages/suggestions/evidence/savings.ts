// What the activity lines save over the whole fleet, from one read of the events and with no queue.

import sql from "sql-template-tag";
import * as z from "zod";
import { ServiceError } from "../../runtime/errors.ts";
import { wholeNumber } from "../../runtime/json.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import { DAY, MINUTE } from "../../runtime/time.ts";
import { TICK_MINUTES } from "../../runtime/topology.ts";
import { counted, dollars, wholePercent } from "../../runtime/words.ts";
import { isAudited, isQuiet, ruleInForce } from "../checking/lines.ts";
import { isEligible, roots } from "../projects/eligibility.ts";
import type { EventsTable } from "../projects/events-table.ts";
import { inWindow } from "../projects/events-table.ts";
import { familyIds } from "../projects/projects.ts";
import { addApprovedRoots } from "../projects/upsert.ts";
import type { ScanSettings } from "../settings.ts";
import { SCAN_SETTINGS } from "../settings.ts";

const MONTH_DAYS = 30;
const PAGE = 100_000;

export interface ScanSavings {
  /** Those that ticks would consider, and those that the lines would skip. */
  projects: number;
  skipped: number;
  scans_a_month: number;
  scans_avoided_a_month: number;
  usd_saved_a_month: number | null;
  /** Against the settings before `--set`; null if those decide by the same rules. */
  changed: { newly_skipped: string[]; newly_scanned: string[] } | null;
  notes: string[];
}

const member = z.object({ id: z.string(), family: z.array(z.string()), allowlisted: z.boolean() });
type Member = z.infer<typeof member>;

async function eligibleRoots(db: Postgres, settings: ScanSettings, now: Date): Promise<Member[]> {
  const pages: Member[][] = [];
  do {
    pages.push(
      await db.rows(
        member,
        sql`select p.id, ${familyIds} as family, p.tier = 0 as allowlisted from ${roots(settings, now)} p
          where ${isEligible(settings)} and p.id > ${pages.at(-1)?.at(-1)?.id ?? ""} order by p.id limit ${PAGE}`,
      ),
    );
  } while (pages.at(-1)?.length === PAGE);
  return pages.flat();
}

type Counted = [events: number, dates: number[]];

/** Each id's events and their dates, in each of `windows`, which are in days. */
async function countEvents(table: EventsTable, windows: number[], now: Date): Promise<Map<string, Counted[]>> {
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
  return new Map(rows.flatMap(({ _id, _counts }) => (_id ? [[_id, _counts]] : [])));
}

export interface ScanQuestion {
  now: Date;
  before: ScanSettings;
  costUsd?: number;
  /** There is no list of projects, so every id in the events is an approved root. */
  discover: boolean;
}

/** Undefined with no recent event, which says more of the data than of the projects. */
export async function measureScanSavings(
  db: Postgres,
  table: EventsTable,
  settings: ScanSettings,
  { now, before, costUsd, discover }: ScanQuestion,
): Promise<ScanSavings | undefined> {
  const events = await countEvents(table, [settings.activity_window_days, before.activity_window_days], now);
  if (!events.size) return undefined;
  if (discover) await addApprovedRoots(db, [...events.keys()]);

  const skips =
    (rules: ScanSettings, window: number) =>
    ({ id, family, allowlisted }: Member): boolean => {
      const counts = family.flatMap((one) => events.get(one)?.slice(window, window + 1) ?? []);
      const activity = {
        events: counts.reduce((sum, [count]) => sum + count, 0),
        days: new Set(counts.flatMap(([, dates]) => dates)).size,
      };
      return !allowlisted && isQuiet(activity, ruleInForce(rules)) && !isAudited(id, rules);
    };
  const scannedOf = (fleet: Member[], isSkipped: (one: Member) => boolean): Set<string> =>
    new Set(fleet.filter((one) => !isSkipped(one)).map(({ id }) => id));
  const fleet = await eligibleRoots(db, settings, now);
  const scanned = scannedOf(fleet, skips(settings, 0));
  const isSame = (Object.keys(SCAN_SETTINGS) as (keyof ScanSettings)[]).every(
    (key) => String(settings[key]) === String(before[key]),
  );
  const scannedBefore = isSame ? undefined : scannedOf(await eligibleRoots(db, before, now), skips(before, 1));

  const aMonth = (projects: number): number => Math.round((projects * MONTH_DAYS) / settings.refresh_days);
  const skipped = fleet.length - scanned.size;
  const capacity = settings.max_children_per_tick * ((MONTH_DAYS * DAY) / (TICK_MINUTES * MINUTE));
  return {
    projects: fleet.length,
    skipped,
    scans_a_month: aMonth(scanned.size),
    scans_avoided_a_month: aMonth(skipped),
    usd_saved_a_month: costUsd === undefined ? null : Math.round(aMonth(skipped) * costUsd * 100) / 100,
    changed: scannedBefore
      ? { newly_skipped: [...scannedBefore.difference(scanned)], newly_scanned: [...scanned.difference(scannedBefore)] }
      : null,
    notes: [
      !fleet.length && "No project is approved and in an open tier. A projects file must set ai_approved.",
      aMonth(fleet.length) > capacity &&
        `These figures are for a cap that keeps up. max_children_per_tick allows ${counted(capacity, "scan")} a month, so for now some of what the lines save goes to reaching active projects sooner.`,
    ].filter((note) => note !== false),
  };
}

export function describeScanSavings({
  projects,
  skipped,
  scans_avoided_a_month: avoided,
  usd_saved_a_month: usd,
}: ScanSavings): string {
  const money = usd === null ? "" : `, worth ${dollars(usd)}`;
  return `Scans would skip ${skipped.toLocaleString("en-US")} of ${counted(projects, "project")} (${wholePercent(skipped / (projects || 1))}) as too quiet, which avoids ${counted(avoided, "scan")} a month${money}.`;
}
