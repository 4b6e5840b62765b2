import type { Settings } from "../settings/settings.ts";
import { userName, type WarmingSettings } from "../warming/settings.ts";

/** Where the settings that a command judges came from. */
export interface Origin {
  isStage: boolean;
  /** The keys that --set gave. */
  given: string[];
}

export function originOf(isStage: boolean, assignments: string[] = []): Origin {
  return { isStage, given: assignments.map((assignment) => assignment.replace(/=.*/s, "")) };
}

/** What to call the row or the point for these settings. It may be a stage's, a what-if, or only the default. */
function labelOf({ isStage, given }: Origin, keys: string[], isOn: boolean): string {
  if (keys.some((key) => given.includes(key))) return "with --set";
  if (!isStage) return "default";
  return isOn ? "in force" : "set, but off";
}

export function ruleLabel(origin: Origin, settings: Settings): string {
  return labelOf(origin, ["min_events_in_window", "min_active_days_in_window"], settings.enabled);
}

export function warmingLabel(origin: Origin, settings: Settings, key: keyof WarmingSettings): string {
  return labelOf(origin, [userName(key)], settings.WARMING_ENABLED);
}
