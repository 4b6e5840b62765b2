// The settings of scans and of warming, as the one list that an operator sees.

import { InputError } from "../runtime/errors.ts";
import type { Fixed, Setting } from "../runtime/settings.ts";
import type { ScanSettings } from "../suggestions/settings.ts";
import { fixScanSettings, refuseUnreachableThreshold, SCAN_SETTINGS } from "../suggestions/settings.ts";
import type { WarmingSettings } from "../warming/settings.ts";
import { fixWarmingSettings, longName, WARMING_SETTINGS, withLongNames } from "../warming/settings.ts";

/** By their stored names. */
const SETTINGS = withLongNames<Setting<unknown>>({ ...SCAN_SETTINGS, ...WARMING_SETTINGS });
export type Settings = ScanSettings & WarmingSettings;

const WARMING_KEYS = Object.keys(WARMING_SETTINGS) as (keyof WarmingSettings)[];

/**
 * A warming setting has two names: a short one, such as MIN_CHANCE, and PostHog's WEB_ANALYTICS_WARMING_MIN_CHANCE, under
 * which it is stored and exported. This takes either. Any other key is returned as it is.
 */
export function storedName(name: string): string {
  const key = WARMING_KEYS.find((key) => key === name);
  return key ? longName(key) : name;
}

/** The name to show to a person. */
export function shortName(name: string): string {
  return WARMING_KEYS.find((key) => longName(key) === name) ?? name;
}

function settingNamed(key: string): Setting<unknown> | undefined {
  return Object.hasOwn(SETTINGS, key) ? SETTINGS[key] : undefined;
}

export function fixSettings(values: Record<string, unknown>): Fixed<Settings> {
  const [scans, warming] = [fixScanSettings(values), fixWarmingSettings(values)];
  const ignored = Object.keys(values)
    .filter((key) => !settingNamed(key))
    .map((key) => `${key}: ignored, as there is no such setting`);
  return {
    settings: { ...scans.settings, ...warming.settings },
    notes: [...ignored, ...scans.notes, ...warming.notes],
    unsafe: [...scans.unsafe, ...warming.unsafe],
  };
}

/** Gives `changes`, which have stored names, as they would be stored. Throws if any of them is not allowed. */
export function checkChanges(current: Settings, changes: Record<string, unknown>): Record<string, unknown> {
  const checked = Object.fromEntries(
    Object.entries(changes).map(([key, value]) => {
      const setting = settingNamed(key);
      if (!setting) {
        throw new InputError(
          `${key} is not a setting. The keys are ${Object.keys(SETTINGS).map(shortName).join(", ")}.`,
        );
      }
      const parsed = setting.strict.safeParse(value);
      if (!parsed.success)
        throw new InputError(`${shortName(key)} must be ${setting.range}, not ${JSON.stringify(value)}.`);
      return [key, parsed.data];
    }),
  );
  refuseUnreachableThreshold({ ...current, ...checked });
  return checked;
}

/** The settings as they would be after `changes`, which have stored names. */
export function withChanges(current: Settings, changes: Record<string, unknown>): Settings {
  return fixSettings({ ...withLongNames(current), ...checkChanges(current, changes) }).settings;
}

export function isListSetting(name: string): boolean {
  return Array.isArray(settingNamed(name)?.fallback);
}

export function rangeOf(name: string): string | undefined {
  return settingNamed(name)?.range;
}
