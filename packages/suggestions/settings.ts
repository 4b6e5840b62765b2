import { InputError } from "../runtime/errors.ts";
import type { Postgres } from "../runtime/postgres.ts";
import type { Fixed, ValuesOf } from "../runtime/settings.ts";
import {
  blocklist,
  bounded,
  ceiling,
  fixValues,
  flag,
  idList,
  limit,
  readStoredSettings,
} from "../runtime/settings.ts";

/** The scan settings are one row under this key, as in PostHog. */
export const PAYLOAD = "signals-scout-suggestions";

export const SCAN_SETTINGS = {
  enabled: flag,
  eligibility_tier: limit("up", bounded(1, 0, 4)),
  engagement_window_days: limit("up", bounded(30, 1, 365)),
  refresh_days: limit("down", bounded(7, 1, 90)),
  stale_refresh_days: limit("down", bounded(1, 1, 90)),
  unchanged_refresh_days: limit("down", bounded(0, 0, 365)),
  unseen_after_days: ceiling(bounded(0, 0, 365)),
  max_children_per_tick: limit("up", bounded(10, 0, 500)),
  overselect_factor: bounded(2, 1, 10),
  team_allowlist: idList,
  team_blocklist: blocklist,
  failure_breaker_threshold: bounded(3, 1, 100),
  failure_cooldown_hours: bounded(24, 1, 720),
  max_runtime_s: bounded(600, 60, 1800),
  activity_window_days: limit("up", bounded(14, 1, 90)),
  min_events_in_window: limit("down", bounded(100, 0, 100_000)),
  min_active_days_in_window: limit("down", bounded(3, 0, 90)),
  audit_share: bounded(0, 0, 1, "number"),
  daily_budget_usd: ceiling(bounded(0, 0, 1_000_000, "number")),
  max_manual_scans_per_day: limit("up", bounded(500, 0, 1_000_000)),
};

export type ScanSettings = ValuesOf<typeof SCAN_SETTINGS>;

/** A window of N days starts and ends in mid-day, so it touches N + 1 dates. */
function datesInWindow(settings: ScanSettings): number {
  return settings.activity_window_days + 1;
}

export function fixScanSettings(input: unknown): Fixed<ScanSettings> {
  const { settings, notes, unsafe } = fixValues(SCAN_SETTINGS, input);
  if (unsafe.length) settings.enabled = false;
  if (settings.min_active_days_in_window > datesInWindow(settings)) {
    settings.min_active_days_in_window = datesInWindow(settings);
    notes.push(
      `min_active_days_in_window: more than the number of dates in the activity window; using ${datesInWindow(settings)}`,
    );
  }
  return { settings, notes, unsafe };
}

export function refuseUnreachableThreshold(settings: ScanSettings): void {
  if (settings.min_active_days_in_window <= datesInWindow(settings)) return;
  throw new InputError(
    `min_active_days_in_window must be from 0 to ${datesInWindow(settings)}, the dates that an activity_window_days of ` +
      `${settings.activity_window_days} can touch, not ${settings.min_active_days_in_window}.`,
  );
}

export async function readScanSettings(db: Postgres): Promise<ScanSettings> {
  return fixScanSettings((await readStoredSettings(db))[PAYLOAD]).settings;
}
