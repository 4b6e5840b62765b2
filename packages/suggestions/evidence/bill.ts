// What the scheduled scans of 30 days come to, once the settings have been in force for a while.

import { counted, dollars } from "../../presentation/words.ts";
import { daysFor } from "../planning/backlog.ts";
import type { ScanSettings } from "../settings.ts";

export const MONTH_DAYS = 30;

export interface Bill {
  scans: number;
  /** Null if the price of a scan is not known. */
  usd: number | null;
  /** The setting that allows fewer scans than are due, if one does. */
  limited_by: "max_children_per_tick" | "daily_budget_usd" | null;
}

interface Workload {
  /** The projects that ticks check. */
  checked: number;
  /** Those that are scanned at every check. */
  always: number;
  /** Those that are skipped while unchanged, and for a sample of them the share of their checks that end in a scan. */
  compared: number;
  shares: number[];
}

export function billOf(
  { checked, always, compared, shares }: Workload,
  settings: ScanSettings,
  price: number | undefined,
): Bill {
  const { refresh_days: refresh, max_children_per_tick: cap } = settings;
  /** With `days` between two checks of a project. It is scanned as often as it needs, but at most once for each check. */
  const scansADay = (days: number): number => {
    const each = shares.reduce((sum, share) => sum + Math.min(share / refresh, 1 / days), 0) / (shares.length || 1);
    return always / days + compared * each;
  };
  const limitAt = (days: number): Bill["limited_by"] => {
    const needed = daysFor({ checks: checked, scans: scansADay(days) * days, usd: price ?? 0 }, settings);
    return (["daily_budget_usd", "max_children_per_tick"] as const).find((limit) => needed[limit] > days) ?? null;
  };

  // Where a limit binds, projects wait longer for their checks. So the wait is lengthened until all of them fit.
  let days = cap ? refresh : Infinity;
  let limited_by: Bill["limited_by"] = cap ? null : "max_children_per_tick";
  while (limitAt(days)) {
    limited_by = limitAt(days);
    days *= 1.001;
  }
  const scans = Math.round(scansADay(days) * MONTH_DAYS);
  return { scans, usd: price === undefined ? null : Math.round(scans * price * 100) / 100, limited_by };
}

/** "1,200 scans ($480.00)". */
export function describeBill({ scans, usd }: Bill): string {
  return `${counted(scans, "scan")}${usd === null ? "" : ` (${dollars(usd)})`}`;
}
