// The two thresholds that make a project quiet. Together they are a rule.

import { counted } from "../../presentation/words.ts";
import { stableFraction } from "../../runtime/hash.ts";
import type { ScanSettings } from "../settings.ts";

/** A project with this many events is active however few dates they have, so a read can stop here. */
export const MATCH_CAP = 100_000;

export interface Rule {
  min_events: number;
  min_active_days: number;
}

export interface Activity {
  events: number;
  days: number;
}

export function ruleInForce(settings: ScanSettings): Rule {
  return { min_events: settings.min_events_in_window, min_active_days: settings.min_active_days_in_window };
}

export function isSameRule(a: Rule, b: Rule): boolean {
  return a.min_events === b.min_events && a.min_active_days === b.min_active_days;
}

export function ruleName({ min_events: events, min_active_days: days }: Rule): string {
  if (events === 1 && days === 0) return "no events";
  const thresholds = [events && counted(events, "event"), days && counted(days, "day")].filter(Boolean);
  return thresholds.length ? `under ${thresholds.join(" or ")}` : "none";
}

export function isQuiet({ events, days }: Activity, rule: Rule): boolean {
  return events < MATCH_CAP && (events < rule.min_events || days < rule.min_active_days);
}

/** An audited project is scanned although it would be skipped, to show what skipping loses. The same ones are picked each time. */
export function isAudited(id: string, settings: Pick<ScanSettings, "audit_share">): boolean {
  return stableFraction(`audit:${id}`) < settings.audit_share;
}

export type Treatment = "allowlisted" | "active" | "audited" | "quiet";

/** How a check treats a project with this activity. Only a `quiet` one is skipped. */
export function treatmentOf(
  { id, allowlisted }: { id: string; allowlisted: boolean },
  activity: Activity,
  settings: ScanSettings,
): Treatment {
  if (allowlisted) return "allowlisted";
  if (!isQuiet(activity, ruleInForce(settings))) return "active";
  return isAudited(id, settings) ? "audited" : "quiet";
}
