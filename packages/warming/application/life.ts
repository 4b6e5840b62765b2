// How long the application keeps a result, in seconds, as far as the settings and the profile tell. What the answer
// to a warm says goes before this; forecast/due.ts applies that.

import { jsonOrUndefined } from "../../runtime/json.ts";
import type { WarmingSettings } from "../settings.ts";
import { documentWith, meetsAll } from "./paths.ts";
import type { Profile } from "./profile.ts";

const DEFAULT_LIFE = 3600;

/** The life of a result that meets none of the profile's conditions. */
export function usualLife({ fresh }: Profile, settings: WarmingSettings): number {
  return settings.WEB_ANALYTICS_WARMING_FRESH_SECONDS ?? fresh.find(({ when }) => !when)?.seconds ?? DEFAULT_LIFE;
}

export function lifeDependsOnQuery({ fresh }: Profile, settings: WarmingSettings): boolean {
  return settings.WEB_ANALYTICS_WARMING_FRESH_SECONDS === null && fresh.some(({ when }) => when);
}

/** `query` is JSON text. */
export function lifeOf(profile: Profile, settings: WarmingSettings, project: string, query: string): number {
  if (!lifeDependsOnQuery(profile, settings)) return usualLife(profile, settings);
  const comment = documentWith([profile.tag.project, project], [profile.tag.query, jsonOrUndefined(query)]);
  return profile.fresh.find(({ when = {} }) => meetsAll(comment, when))?.seconds ?? DEFAULT_LIFE;
}
