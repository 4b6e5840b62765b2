// What the backtest comes to, in sentences.

import type { Advice } from "../../runtime/verdict.ts";
import { counted, percent } from "../../runtime/words.ts";
import type { Rule } from "../checking/lines.ts";
import { isSameRule, ruleInForce, ruleName } from "../checking/lines.ts";
import type { ScanSettings } from "../settings.ts";
import type { Backtest, Score } from "./backtest.ts";
import { NO_RULE } from "./backtest.ts";

export const EMPTY_GOAL = 0.1;

/** Skipping a scan that finds something is as bad as running this many that do not. */
const WORTH_OF_A_FIND = 3;
const MOST_LOST = 0.1;
/** As a share of all scans. A smaller gain is not worth a change. */
const LEAST_GAIN = 0.02;
const LEAST_SCANS = 30;
const AUDITS = { audit_share: 0.05 };

/** A share under the goal never reads as the goal itself. */
export function emptyPercent(share: number): string {
  return percent(share < EMPTY_GOAL ? Math.min(share, EMPTY_GOAL - 0.001) : share);
}

/** The rules to choose among, from gentle to strict, with the one in force. */
export function rulesToWeigh(settings: ScanSettings): Rule[] {
  const ladder = [0, 25, 50, 100, 250, 500].map((min_events) => ({ min_events, min_active_days: 3 }));
  const rules = [NO_RULE, { min_events: 1, min_active_days: 0 }, ...ladder];
  return rules.some((rule) => isSameRule(rule, ruleInForce(settings))) ? rules : [...rules, ruleInForce(settings)];
}

function partly({ window_days }: Backtest): string {
  return `The events do not reach ${counted(window_days, "day")} back from any scan, so projects look quieter than they were, and no rule can be judged.`;
}

/** The backtest must hold the rule in force. */
export function adviseOnLines(backtest: Backtest, settings: ScanSettings): Advice {
  const { scans, uncovered, unseen, empty_share, rules } = backtest;
  const present = rules.find((rule) => isSameRule(rule, ruleInForce(settings)));
  if (backtest.is_partial) return { text: partly(backtest) };
  if (uncovered && scans < LEAST_SCANS)
    return {
      text: `The events do not cover ${uncovered.toLocaleString("en-US")} of the ${counted(scans + uncovered, "past scan")}, so no rule can be judged. They must reach ${counted(backtest.window_days, "day")} back from each scan, under the same ids.`,
    };
  if (!present || scans < LEAST_SCANS || unseen) {
    const lack = unseen
      ? `Nothing shows what the ${counted(unseen, "skipped project")} would have found`
      : `There is ${scans ? "too little" : "no"} scan history to show what skipping loses`;
    return settings.audit_share
      ? { text: `None yet. ${lack}; the audits that are set will tell.` }
      : { text: `${lack}. Scan one quiet project in twenty to find out.`, set: AUDITS };
  }

  const worth = (rule: Score): number =>
    rule.empty_removed * empty_share - WORTH_OF_A_FIND * rule.productive_lost * (1 - empty_share);
  const meetsGoal = present.empty_share_after < EMPTY_GOAL;
  const [best] = rules
    .filter((rule) => rule.productive_lost <= (meetsGoal ? Math.min(present.productive_lost, MOST_LOST) : MOST_LOST))
    .filter(
      (rule) => worth(rule) >= worth(present) + LEAST_GAIN && rule.min_active_days <= settings.activity_window_days,
    )
    .sort((a, b) => worth(b) - worth(a));
  if (!best) {
    const empty = `Under the present rule, ${emptyPercent(present.empty_share_after)} of past scans would have found nothing`;
    return {
      text: meetsGoal
        ? `None. ${empty}, which meets the goal.`
        : `None. ${empty}. That misses the goal, but no other rule removes enough of them to pay for the useful scans that it loses.`,
    };
  }
  const action = isSameRule(best, NO_RULE) ? "Stop skipping projects" : `Skip projects with ${ruleName(best)}`;
  return {
    text: `${action}. Of past scans, that leaves ${emptyPercent(best.empty_share_after)} finding nothing (now ${emptyPercent(present.empty_share_after)}), and loses ${percent(best.productive_lost)} of the useful ones (now ${percent(present.productive_lost)}).`,
    set: { min_events_in_window: best.min_events, min_active_days_in_window: best.min_active_days },
  };
}

/** What the backtest stands on, and what it cannot see. */
export function backtestNotes(backtest: Backtest): string[] {
  const { scans, empty, scouts_created, window_days, audits, unseen, uncovered } = backtest;
  const blind = `The backtest cannot see ${counted(unseen, "project")} that ticks skipped and no scan has reached, so it understates what rules skip and lose. Set audit_share to scan a sample of them.`;
  return [
    scans
      ? `Based on the latest scheduled scan of ${counted(scans, "project")} (${empty} empty, ${counted(scouts_created, "scout")} created), and the ${counted(window_days, "day")} before each.`
      : !uncovered && "There is no scan history to learn from yet. Let some ticks run, or bring one with --scans FILE.",
    audits > 0 &&
      `${counted(audits, "audit")} ${audits === 1 ? "stands" : "stand"} for all quiet projects, with weights to match${audits < 30 ? "; so few give only a rough estimate" : ""}.`,
    unseen > 0 && blind,
    backtest.is_partial && partly(backtest),
    uncovered > 0 &&
      `Left out: ${counted(uncovered, "scan")} whose window the events do not cover. To include them, give events that cover those dates, under the same ids.`,
  ].filter((text) => typeof text === "string");
}
