import * as z from "zod";
import { isError } from "../../runtime/clickhouse-errors.ts";
import { wholeNumber } from "../../runtime/json.ts";
import { type EventsTable, inWindow } from "../projects/events-table.ts";
import type { ScanSettings } from "../settings.ts";
import { MATCH_CAP, treatmentOf } from "./thresholds.ts";

export interface ActivityVerdict {
  decision: "scan" | "low_activity";
  reason:
    | "active"
    // It has MATCH_CAP events or more.
    | "capped"
    // The read went over ACTIVITY_GUARD_ROWS.
    | "guard_tripped"
    | "allowlisted"
    // Both thresholds are 0.
    | "lines_off"
    // It is quiet, but in the `audit_share` that is scanned anyway.
    | "audit"
    | "too_few_events"
    | "too_few_days";
  /** Exact for a quiet project, a lower bound for an active one, and null with no read. */
  events: number | null;
  active_days: number | null;
}

export interface Candidate {
  id: string;
  /** The root and its children. */
  family: string[];
  allowlisted: boolean;
}

/** Undefined if ClickHouse stopped the read for going over ACTIVITY_GUARD_ROWS. */
export function unlessGuardTrips<Result>(read: Promise<Result>): Promise<Result | undefined> {
  return read.catch((error) => {
    if (isError(error, "TOO_MANY_ROWS", "TOO_MANY_ROWS_OR_BYTES")) return undefined;
    throw error;
  });
}

/** Decides whether a candidate is quiet. A read that fails throws: it is never a verdict. */
export async function judgeActivity(
  table: EventsTable,
  candidate: Candidate,
  settings: ScanSettings,
  now: Date,
): Promise<ActivityVerdict> {
  const { min_events_in_window: minEvents, min_active_days_in_window: minDays } = settings;
  const unread = (reason: ActivityVerdict["reason"]): ActivityVerdict => ({
    decision: "scan",
    reason,
    events: null,
    active_days: null,
  });
  // These two are scanned whatever their activity, so it is not read.
  if (candidate.allowlisted) return unread("allowlisted");
  if (minEvents === 0 && minDays === 0) return unread("lines_off");

  const read = await unlessGuardTrips(readActivity(table, candidate.family, settings, now));
  if (!read) return unread("guard_tripped");
  const treatment = treatmentOf(candidate, { events: read.events, days: read.active_days }, settings);
  if (treatment === "active")
    return { decision: "scan", reason: read.events >= MATCH_CAP ? "capped" : "active", ...read };
  if (treatment === "audited") return { decision: "scan", reason: "audit", ...read };
  return { decision: "low_activity", reason: read.events < minEvents ? "too_few_events" : "too_few_days", ...read };
}

/**
 * Counts events and dates as the rows stream past, and stops at the first row that is over both thresholds.
 * Otherwise it ends on the last matching row, whose running counts are the exact totals.
 */
async function readActivity(
  table: EventsTable,
  family: string[],
  settings: ScanSettings,
  now: Date,
): Promise<{ events: number; active_days: number }> {
  const window = inWindow(table, settings.activity_window_days, now);
  return table.clickhouse.one(z.object({ events: wholeNumber, active_days: wholeNumber }), {
    sql: `
      SELECT max(seen) AS events, max(dates) AS active_days FROM (
        SELECT seen, dates FROM (
          SELECT count() OVER so_far AS seen, uniqExact(_date) OVER so_far AS dates,
            count() OVER (ROWS BETWEEN CURRENT ROW AND 1 FOLLOWING) = 1 AS is_last
          FROM (
            SELECT toDate(${table.time}, 'UTC') AS _date FROM ${table.table.sql}
            WHERE ${table.project} IN {family:Array(String)} AND ${window.sql}
            LIMIT ${MATCH_CAP}
          )
          WINDOW so_far AS (ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW)
        )
        WHERE is_last OR (seen >= {min_events:UInt32} AND dates >= {min_days:UInt32})
        LIMIT 1
      )`,
    params: {
      ...window.params,
      family,
      min_events: settings.min_events_in_window,
      min_days: settings.min_active_days_in_window,
    },
    seconds: 10,
    // One thread and one granule a block, so that little is read ahead of the row that settles it.
    settings: {
      max_rows_to_read: String(table.guardRows),
      max_threads: 1,
      max_block_size: "8192",
    },
  });
}
