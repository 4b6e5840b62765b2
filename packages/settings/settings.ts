// Both capabilities' settings as the one list that an operator sees.

import { InputError } from "../runtime/errors.ts";
import type { Fixed, Setting } from "../runtime/settings.ts";
import type { ScanSettings } from "../suggestions/settings.ts";
import { fixScanSettings, refuseUnreachableThreshold, SCAN_SETTINGS } from "../suggestions/settings.ts";
import type { WarmingSettings } from "../warming/settings.ts";
import { fixWarmingSettings, WARMING_SETTINGS, withUserNames } from "../warming/settings.ts";

/** By the names that users know. */
const SETTINGS = withUserNames<Setting<unknown>>({ ...SCAN_SETTINGS, ...WARMING_SETTINGS });
export type Settings = ScanSettings & WarmingSettings;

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

/** The strict write: gives `changes` as they would be stored, or refuses them all. Both have users' names. */
export function checkChanges(current: Settings, changes: Record<string, unknown>): Record<string, unknown> {
  const checked = Object.fromEntries(
    Object.entries(changes).map(([key, value]) => {
      const setting = settingNamed(key);
      if (!setting) throw new InputError(`${key} is not a setting. The keys are ${Object.keys(SETTINGS).join(", ")}.`);
      const parsed = setting.strict.safeParse(value);
      if (!parsed.success) throw new InputError(`${key} must be ${setting.range}, not ${JSON.stringify(value)}.`);
      return [key, parsed.data];
    }),
  );
  refuseUnreachableThreshold({ ...current, ...checked });
  return checked;
}

/** The settings as they would be after `changes`, which have users' names. */
export function withChanges(current: Settings, changes: Record<string, unknown>): Settings {
  return fixSettings({ ...withUserNames(current), ...checkChanges(current, changes) }).settings;
}

export function rangeOf(name: string): string | undefined {
  return settingNamed(name)?.range;
}
