import { epochSeconds } from "../../runtime/time.ts";
import type { Rule } from "../checking/thresholds.ts";
import { isQuiet } from "../checking/thresholds.ts";
import type { EventsTable } from "../projects/events-table.ts";
import type { History, PastScan } from "./history.ts";
import type { PastActivity } from "./past-activity.ts";
import { measureActivity } from "./past-activity.ts";

export const NO_RULE: Rule = { min_events: 0, min_active_days: 0 };

export const DEFAULT_RULES: Rule[] = [
  { min_events: 1, min_active_days: 0 },
  { min_events: 0, min_active_days: 3 },
  { min_events: 100, min_active_days: 0 },
  { min_events: 100, min_active_days: 3 },
  { min_events: 500, min_active_days: 0 },
  { min_events: 1000, min_active_days: 0 },
];

/** Each a share from 0 to 1. A share of nothing is 0. */
export interface Score extends Rule {
  scans_skipped: number;
  empty_removed: number;
  productive_lost: number;
  scouts_lost: number;
  /** Of the scans that would still run. */
  empty_share_after: number;
}

export interface Backtest {
  window_days: number;
  scans: number;
  empty: number;
  scouts_created: number;
  audits: number;
  unseen: number;
  /** Scans with no event in their window. */
  without_events: number;
  /**
   * Scans whose window reaches well past the first or last event of all, so that their activity is not known.
   * They are left out of all else.
   */
  uncovered: number;
  /** The events span no scan's whole window. The scans that they reach at all are then scored, on counts that are too low. */
  is_partial: boolean;
  /** With no rule, and with audits weighted up. */
  empty_share: number;
  /** None when there is no history. */
  rules: Score[];
}

type MeasuredScan = PastScan & PastActivity;

/** A long weekend may pass with no event. */
const GAP_SECONDS = 3 * 86_400;

/** Those whose last `windowDays` the events cover. */
function coveredAmong(scans: MeasuredScan[], windowDays: number): MeasuredScan[] {
  const first = scans.reduce((least, scan) => Math.min(least, scan.first ?? least), Infinity);
  const last = scans.reduce((most, scan) => Math.max(most, scan.last ?? most), 0);
  return scans.filter(
    ({ at }) => epochSeconds(at) - windowDays * 86_400 >= first - GAP_SECONDS && epochSeconds(at) <= last + GAP_SECONDS,
  );
}

/** Scores each rule by what it would have done to past scans. */
export async function backtest(
  table: EventsTable,
  history: History,
  rules: Rule[],
  windowDays: number,
): Promise<Backtest> {
  const measured = await measureActivity(table, history.scans, windowDays);
  const whole = coveredAmong(measured, windowDays);
  const scans = whole.length ? whole : coveredAmong(measured, 0);
  return {
    window_days: windowDays,
    scans: scans.length,
    empty: scans.filter((scan) => !scan.items).length,
    scouts_created: scans.reduce((sum, scan) => sum + scan.scouts, 0),
    audits: history.audits,
    unseen: history.unseen,
    without_events: scans.filter((scan) => !scan.events).length,
    uncovered: history.scans.length - scans.length,
    is_partial: scans.length > whole.length,
    empty_share: score(scans, NO_RULE).empty_share_after,
    rules: scans.length ? rules.map((rule) => score(scans, rule)) : [],
  };
}

function score(scans: MeasuredScan[], rule: Rule): Score {
  const skips = (scan: MeasuredScan): boolean => isQuiet(scan, rule);
  const share = (isIn: (scan: MeasuredScan) => boolean, amount: (scan: MeasuredScan) => number | boolean): number => {
    const total = (some: MeasuredScan[]): number =>
      some.reduce((sum, scan) => sum + scan.weight * Number(amount(scan)), 0);
    return total(scans.filter(isIn)) / (total(scans) || 1);
  };
  return {
    ...rule,
    scans_skipped: share(skips, () => 1),
    empty_removed: share(skips, (scan) => !scan.items),
    productive_lost: share(skips, (scan) => scan.items > 0),
    scouts_lost: share(skips, (scan) => scan.scouts),
    empty_share_after: share(
      (scan) => !scan.items,
      (scan) => !skips(scan),
    ),
  };
}
