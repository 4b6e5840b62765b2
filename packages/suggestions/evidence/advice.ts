// What the runs and the backtest come to, in sentences.

import { DAY, plus } from "../../runtime/time.ts";
import { counted, dollars, wholePercent } from "../../runtime/words.ts";
import type { Rule } from "../checking/lines.ts";
import { ruleInForce, ruleName } from "../checking/lines.ts";
import type { ScanSettings } from "../settings.ts";
import type { Backtest } from "./backtest.ts";
import type { RunsOfDay } from "./daily-runs.ts";

export const EMPTY_GOAL = 0.1;

export function describeSkips(days: RunsOfDay[], period: number, now: Date): string[] {
  const sum = (key: "completed" | "empty" | "failed" | "skipped" | "cost_usd" | "priced", some = days): number =>
    some.reduce((total, day) => total + day[key], 0);
  const all = sum("completed") + sum("failed") + sum("skipped");
  if (!all) return [`No scan was run or skipped in the last ${period} days, so nothing has been saved yet.`];
  const week = days.filter(({ day }) => day > plus(now, -7 * DAY));
  const empty = sum("empty", week) / sum("completed", week);
  return [
    `In the last ${period} days Forerunner skipped ${sum("skipped").toLocaleString("en-US")} of ${counted(all, "scan")} (${wholePercent(sum("skipped") / all)}), because those projects were quiet.`,
    ...(sum("priced")
      ? [`${counted(sum("priced"), "scan")} reported a cost, of ${dollars(sum("cost_usd"))} in all.`]
      : []),
    sum("completed", week)
      ? `Of the last week's finished scans, any audits included, ${wholePercent(empty)} came back empty, which ${empty < EMPTY_GOAL ? "meets" : "misses"} the goal of under one in ten.`
      : "No scan finished in the last week.",
  ];
}

/** Of the rules that meet the goal, the one that loses the fewest productive batches. */
export function adviseOnLines(backtest: Backtest, settings: ScanSettings): string {
  if (!backtest.scans) return "There is no scan history yet by which to judge the activity lines.";
  if (backtest.unseen)
    return `What the lines cost is unknown for ${counted(backtest.unseen, "skipped project")}; set audit_share to find out before changing them.`;
  const isPresent = (rule: Rule): number => Number(ruleName(rule) === ruleName(ruleInForce(settings)));
  const [best] = backtest.rules
    .filter((rule) => rule.empty_share_after < EMPTY_GOAL && rule.scans_skipped < 1)
    .sort(
      (a, b) =>
        a.productive_lost - b.productive_lost || b.scans_skipped - a.scans_skipped || isPresent(b) - isPresent(a),
    );
  if (!best) return "No rule in the backtest reaches the goal, so low activity does not explain the empty batches.";
  const cost = `removes ${wholePercent(best.empty_removed)} of empty batches and loses ${wholePercent(best.productive_lost)} of productive ones`;
  return isPresent(best)
    ? `Keep the present rule (${ruleName(best)}): it ${cost}, the least loss that meets the goal.`
    : `Consider the rule "${ruleName(best)}": it ${cost}, the least loss that meets the goal.`;
}

/** What the backtest stands on, and what it cannot see. */
export function backtestNotes({
  scans,
  empty,
  scouts_created,
  window_days,
  audits,
  unseen,
  without_events,
}: Backtest): string[] {
  const blind = `The backtest cannot see ${counted(unseen, "project")} that the gate skipped and no scan has reached, so it understates what rules skip and lose. Set audit_share to scan a sample of them.`;
  return [
    scans
      ? `Based on the latest scheduled scan of ${counted(scans, "project")} (${empty} empty, ${counted(scouts_created, "scout")} created), and the ${counted(window_days, "day")} before each.`
      : "There is no scan history to learn from yet. Let some ticks run, or bring one with --scans FILE.",
    audits > 0 &&
      `${counted(audits, "audit")} ${audits === 1 ? "stands" : "stand"} for all quiet projects, with weights to match${audits < 30 ? "; so few give only a rough estimate" : ""}.`,
    unseen > 0 && blind,
    without_events > scans / 2 &&
      `${without_events} of the scans have no event in their window. Check that the events cover those dates and use the same ids.`,
  ].filter((text) => text !== false);
}
