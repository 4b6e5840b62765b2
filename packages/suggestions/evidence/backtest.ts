import { DAY_SECONDS, epochSeconds } from "../../runtime/time.ts";
import type { Activity, Rule } from "../checking/thresholds.ts";
import { isQuiet, isSameRule, ruleInForce } from "../checking/thresholds.ts";
import type { EventsTable } from "../projects/events-table.ts";
import type { ScanSettings } from "../settings.ts";
import type { History, PastScan } from "./history.ts";
import { type EventSpan, measureActivity, spanOfEvents } from "./past-activity.ts";

const NO_RULE: Rule = { min_events: 0, min_active_days: 0 };

export const DEFAULT_RULES: Rule[] = [
  { min_events: 1, min_active_days: 0 },
  { min_events: 0, min_active_days: 3 },
  { min_events: 100, min_active_days: 0 },
  { min_events: 100, min_active_days: 3 },
  { min_events: 500, min_active_days: 0 },
  { min_events: 1000, min_active_days: 0 },
];

/** Rules from gentle to strict, with the one in force among them. */
export function rulesAround(settings: ScanSettings): Rule[] {
  const inForce = ruleInForce(settings);
  const stricter = [0, 25, 50, 100, 250, 500].map((min_events) => ({ min_events, min_active_days: 3 }));
  const others = [NO_RULE, { min_events: 1, min_active_days: 0 }, ...stricter].filter(
    (rule) => !isSameRule(rule, inForce),
  );
  return [...others, inForce].sort((a, b) => a.min_active_days - b.min_active_days || a.min_events - b.min_events);
}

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
   * Scans whose window reaches past the first or last event of all, so that their activity is not known.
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

type MeasuredScan = PastScan & Activity;

/** An export's first and last event are not at the very ends of what was exported. */
const SLACK_SECONDS = 3600;

/** Those whose last `windowDays` the events cover. */
function coveredAmong(scans: MeasuredScan[], { first, last }: EventSpan, windowDays: number): MeasuredScan[] {
  return scans.filter(
    ({ at }) =>
      epochSeconds(at) - windowDays * DAY_SECONDS >= first - SLACK_SECONDS && epochSeconds(at) <= last + SLACK_SECONDS,
  );
}

/** Whether the events cover any of the `windowDays` before `at`. */
function reaches({ first, last }: EventSpan, at: Date, windowDays: number): boolean {
  return epochSeconds(at) >= first && epochSeconds(at) - windowDays * DAY_SECONDS <= last;
}

/** Scores each rule by what it would have done to past scans. */
export async function backtest(
  table: EventsTable,
  history: History,
  rules: Rule[],
  windowDays: number,
): Promise<Backtest> {
  const measured = await measureActivity(table, history.scans, windowDays);
  const span = measured.length ? await spanOfEvents(table) : { first: 0, last: 0 };
  const whole = coveredAmong(measured, span, windowDays);
  const scans = whole.length ? whole : measured.filter(({ at }) => reaches(span, at, windowDays));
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
