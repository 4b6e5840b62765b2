import type { Postgres } from "../runtime/postgres.ts";
import type { Fixed, ValuesOf } from "../runtime/settings.ts";
import {
  blocklist,
  bounded,
  ceiling,
  fixValues,
  flag,
  limit,
  optional,
  readStoredSettings,
} from "../runtime/settings.ts";

const MAX_LOOKBACK_DAYS = 90;
/** A longer TTL is refused in a profile or a setting, and cut to this in an answer. */
export const MAX_TTL_SECONDS = 604_800;
export const MIN_TTL_SECONDS = 60;

/** Each is a row of its own, under the name that `longName` gives. */
export const WARMING_SETTINGS = {
  WARMING_ENABLED: flag,
  DAYS: bounded(14, 1, MAX_LOOKBACK_DAYS),
  SELECTION_TTL_SECONDS: bounded(21_600, 1, 604_800),
  MAX_SHAPES: bounded(20_000, 1, 1_000_000),
  MIN_QUERY_COUNT: bounded(2, 1, 1_000_000),
  MAX_SHAPES_PER_PROJECT: bounded(100, 1, 1_000_000),
  MIN_CHANCE: bounded(0.05, 0, 1, "number"),
  MIN_WAIT_MS: bounded(200, 0, 3_600_000),
  FRESH_SECONDS: optional(bounded(3600, MIN_TTL_SECONDS, MAX_TTL_SECONDS)),
  BUDGET_SECONDS: limit("up", bounded(3600, 0, 1_000_000_000)),
  MAX_REQUESTS: ceiling(bounded(0, 0, 1_000_000_000)),
  BLOCKLIST: blocklist,
};

export type WarmingSettings = ValuesOf<typeof WARMING_SETTINGS>;

/** A setting is stored, and shown in JSON, under the longer name that PostHog gave it. */
export function longName(key: keyof WarmingSettings): string {
  return `WEB_ANALYTICS_WARMING_${key.replace("WARMING_", "")}`;
}

/** Gives warming's settings their long names, and leaves any other key as it is. */
export function withLongNames<Value>(values: Record<string, Value>): Record<string, Value> {
  const nameOf = (key: string): string =>
    Object.hasOwn(WARMING_SETTINGS, key) ? longName(key as keyof WarmingSettings) : key;
  return Object.fromEntries(Object.entries(values).map(([key, value]) => [nameOf(key), value]));
}

/** `input` has the long names. */
export function fixWarmingSettings(input: unknown): Fixed<WarmingSettings> {
  const fixed = fixValues(WARMING_SETTINGS, input, longName);
  if (fixed.unsafe.length) fixed.settings.WARMING_ENABLED = false;
  return fixed;
}

export async function readWarmingSettings(db: Postgres): Promise<WarmingSettings> {
  return fixWarmingSettings(await readStoredSettings(db)).settings;
}
