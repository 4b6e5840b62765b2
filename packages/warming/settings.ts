import type { Postgres } from "../runtime/postgres.ts";
import type { Mended, ValuesOf } from "../runtime/settings.ts";
import {
  blocklist,
  bounded,
  ceiling,
  flag,
  limit,
  mendValues,
  optional,
  readStoredSettings,
} from "../runtime/settings.ts";

export const MAX_LOOKBACK_DAYS = 90;
/** No result is believed to last longer than this, whoever says so. */
export const MAX_LIFE_SECONDS = 604_800;
export const MIN_LIFE_SECONDS = 60;

/** Each is a row of its own. */
export const WARMING_SETTINGS = {
  WEB_ANALYTICS_WARMING_ENABLED: flag,
  WEB_ANALYTICS_WARMING_DAYS: bounded(14, 1, MAX_LOOKBACK_DAYS),
  WEB_ANALYTICS_WARMING_SELECTION_TTL_SECONDS: bounded(21_600, 1, 604_800),
  WEB_ANALYTICS_WARMING_MAX_SHAPES: bounded(20_000, 1, 1_000_000),
  WEB_ANALYTICS_WARMING_MIN_QUERY_COUNT: bounded(2, 1, 1_000_000),
  WEB_ANALYTICS_WARMING_MAX_SHAPES_PER_PROJECT: bounded(100, 1, 1_000_000),
  WEB_ANALYTICS_WARMING_MIN_CHANCE: bounded(0.05, 0, 1, "number"),
  WEB_ANALYTICS_WARMING_MIN_WAIT_MS: bounded(200, 0, 3_600_000),
  WEB_ANALYTICS_WARMING_FRESH_SECONDS: optional(bounded(3600, MIN_LIFE_SECONDS, MAX_LIFE_SECONDS)),
  WEB_ANALYTICS_WARMING_BUDGET_SECONDS: limit("up", bounded(3600, 0, 1_000_000_000)),
  WEB_ANALYTICS_WARMING_MAX_REQUESTS: ceiling(bounded(0, 0, 1_000_000_000)),
  WEB_ANALYTICS_WARMING_HOLDOUT_SHARE: bounded(0.05, 0, 1, "number"),
  WEB_ANALYTICS_WARMING_BLOCKLIST: blocklist,
};

export type WarmingSettings = ValuesOf<typeof WARMING_SETTINGS>;

export function mendWarmingSettings(input: unknown): Mended<WarmingSettings> {
  const mended = mendValues(WARMING_SETTINGS, input);
  if (mended.unsafe.length) mended.settings.WEB_ANALYTICS_WARMING_ENABLED = false;
  return mended;
}

export async function readWarmingSettings(db: Postgres): Promise<WarmingSettings> {
  return mendWarmingSettings(await readStoredSettings(db)).settings;
}
