// The sentences that open the report.

import { ruleInForce, ruleName } from "../cli/evidence.ts";
import { counted } from "../runtime/text.ts";
import { DAY, plus } from "../runtime/time.ts";
import type { Rule } from "../suggestions/evidence/backtest.ts";
import { REPORT_DAYS, type Report } from "./gather.ts";

export const EMPTY_GOAL = 0.1;
const whole = (share: number): string => `${Math.round(share * 100)}%`;

function saved({ days, now }: Report): string[] {
  const sum = (key: "completed" | "empty" | "failed" | "skipped", some = days): number =>
    some.reduce((total, day) => total + day[key], 0);
  const all = sum("completed") + sum("failed") + sum("skipped");
  if (!all) return [`No scan was run or skipped in the last ${REPORT_DAYS} days, so nothing has been saved yet.`];
  const week = days.filter(({ day }) => day > plus(now, -7 * DAY));
  const empty = sum("empty", week) / sum("completed", week);
  return [
    `In the last ${REPORT_DAYS} days Forerunner skipped ${sum("skipped").toLocaleString("en-US")} of ${counted(all, "scan")} (${whole(sum("skipped") / all)}), because those projects were quiet.`,
    sum("completed", week)
      ? `Of the last week's finished scans, any audits included, ${whole(empty)} came back empty, which ${empty < EMPTY_GOAL ? "meets" : "misses"} the goal of under one in ten.`
      : "No scan finished in the last week.",
  ];
}

/** Of the rules that meet the goal, the one that loses the fewest productive batches. */
function aboutTheRule({ backtest, settings }: Report): string {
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
  const cost = `removes ${whole(best.empty_removed)} of empty batches and loses ${whole(best.productive_lost)} of productive ones`;
  return isPresent(best)
    ? `Keep the present rule (${ruleName(best)}): it ${cost}, the least loss that meets the goal.`
    : `Consider the rule "${ruleName(best)}": it ${cost}, the least loss that meets the goal.`;
}

function aboutWarming({ coverage }: Report): string {
  if ("error" in coverage) return "The query log could not be read, so warming is not judged here.";
  const present = coverage.by_max_shapes.find((row) => row.max_shapes === coverage.max_shapes);
  if (!present || !coverage.runs) return "The query log shows no demand to warm for.";
  const covers = `The warm selection covers ${whole(present.demand_share)} of demand, in ${counted(present.projects, "project")}`;
  const wider = coverage.by_max_shapes.find((row) => row.demand_share >= present.demand_share + 0.02);
  if (wider)
    return `${covers}; raising MAX_SHAPES to ${wider.max_shapes.toLocaleString("en-US")} would cover ${whole(wider.demand_share)}.`;
  const longer = coverage.by_lookback.find(
    (row) => row.days > coverage.lookback_days && row.projects >= present.projects * 1.05,
  );
  return longer
    ? `${covers}; a lookback of ${longer.days} days would reach ${longer.projects.toLocaleString("en-US")}.`
    : `${covers}, and a higher limit would add little.`;
}

export function summarize(report: Report): string[] {
  return [...saved(report), aboutTheRule(report), aboutWarming(report)];
}
