import * as z from "zod";
import { InputError } from "./errors.ts";
import { isObject, projectId } from "./text.ts";

interface Setting<Value> {
  fallback: Value;
  /** The allowed values, in words. */
  range: string;
  strict: z.ZodType<Value>;
  /** The nearest allowed value, or undefined for a wrong type. */
  mend(value: unknown): Value | undefined;
}

const flag: Setting<boolean> = { fallback: false, range: "true or false", strict: z.boolean(), mend: () => undefined };

const ids: Setting<string[]> = {
  fallback: [],
  range: "a list of project ids",
  strict: z.array(projectId),
  mend: (value) => (Array.isArray(value) ? value.flatMap((id) => projectId.safeParse(id).data ?? []) : undefined),
};

function number(
  fallback: number,
  min: number,
  max: number,
  kind: "whole number" | "number" = "whole number",
): Setting<number> {
  const isKind = kind === "number" ? Number.isFinite : Number.isInteger;
  return {
    fallback,
    range: `a ${kind} from ${min} to ${max}`,
    strict: z.number().min(min).max(max).refine(isKind),
    mend: (value) => (isKind(value) ? Math.min(Math.max(Number(value), min), max) : undefined),
  };
}

export const MAX_LOOKBACK_DAYS = 90;

/** The keys of the `signals-scout-suggestions` payload. */
export const SCAN_SETTINGS = {
  enabled: flag,
  eligibility_tier: number(1, 0, 4),
  engagement_window_days: number(30, 1, 365),
  refresh_days: number(7, 1, 90),
  stale_refresh_days: number(1, 1, 90),
  max_children_per_tick: number(10, 0, 500),
  overselect_factor: number(2, 1, 10),
  team_allowlist: ids,
  team_blocklist: ids,
  failure_breaker_threshold: number(3, 1, 100),
  failure_cooldown_hours: number(24, 1, 720),
  max_runtime_s: number(600, 60, 1800),
  activity_window_days: number(14, 1, 90),
  min_events_in_window: number(100, 0, 100_000),
  min_active_days_in_window: number(3, 0, 90),
  audit_share: number(0, 0, 1, "number"),
};

export const WARMING_SETTINGS = {
  WEB_ANALYTICS_WARMING_ENABLED: flag,
  WEB_ANALYTICS_WARMING_DAYS: number(14, 1, MAX_LOOKBACK_DAYS),
  WEB_ANALYTICS_WARMING_SELECTION_TTL_SECONDS: number(21_600, 1, 604_800),
  WEB_ANALYTICS_WARMING_MAX_SHAPES: number(20_000, 1, 1_000_000),
  WEB_ANALYTICS_WARMING_MIN_QUERY_COUNT: number(2, 1, 1_000_000),
  WEB_ANALYTICS_WARMING_MAX_SHAPES_PER_PROJECT: number(100, 1, 1_000_000),
};

const SETTINGS = { ...SCAN_SETTINGS, ...WARMING_SETTINGS };
export type Settings = { [Key in keyof typeof SETTINGS]: (typeof SETTINGS)[Key]["fallback"] };

function settingNamed(key: string): Setting<unknown> | undefined {
  return Object.hasOwn(SETTINGS, key) ? SETTINGS[key as keyof Settings] : undefined;
}

/** A window of N days starts and ends in mid-day, so it touches N + 1 dates. */
function datesInWindow(settings: Settings): number {
  return settings.activity_window_days + 1;
}

/** The defensive read: any input gives usable settings. `notes` says what was not taken as written. */
export function mendSettings(input: unknown): { settings: Settings; notes: string[] } {
  const values = isObject(input) ? input : {};
  const notes = Object.keys(values)
    .filter((key) => !settingNamed(key))
    .map((key) => `${key}: ignored, as there is no such setting`);
  const entries = Object.entries<Setting<unknown>>(SETTINGS).map(([key, setting]) => {
    if (values[key] === undefined) return [key, setting.fallback];
    const parsed = setting.strict.safeParse(values[key]);
    if (parsed.success) return [key, parsed.data];
    const mended = setting.mend(values[key]) ?? setting.fallback;
    notes.push(`${key}: ${JSON.stringify(values[key])} is not ${setting.range}; using ${JSON.stringify(mended)}`);
    return [key, mended];
  });
  const settings = Object.fromEntries(entries) as Settings;
  if (settings.min_active_days_in_window > datesInWindow(settings)) {
    settings.min_active_days_in_window = datesInWindow(settings);
    notes.push(`min_active_days_in_window: more than the window can touch; using ${datesInWindow(settings)}`);
  }
  return { settings, notes };
}

/** The strict write: gives `changes` as they would be stored, or refuses them all. */
export function checkChanges(current: Settings, changes: Record<string, unknown>): Partial<Settings> {
  const checked: Partial<Settings> = Object.fromEntries(
    Object.entries(changes).map(([key, value]) => {
      const setting = settingNamed(key);
      if (!setting) throw new InputError(`${key} is not a setting. The keys are ${Object.keys(SETTINGS).join(", ")}.`);
      const parsed = setting.strict.safeParse(value);
      if (!parsed.success) throw new InputError(`${key} must be ${setting.range}, not ${JSON.stringify(value)}.`);
      return [key, parsed.data];
    }),
  );
  const next = { ...current, ...checked };
  if (next.min_active_days_in_window > datesInWindow(next)) {
    throw new InputError(
      `min_active_days_in_window must be from 0 to ${datesInWindow(next)}, the dates that an activity_window_days of ` +
        `${next.activity_window_days} can touch, not ${next.min_active_days_in_window}.`,
    );
  }
  return checked;
}

export function rangeOf(key: keyof Settings): string {
  return SETTINGS[key].range;
}
