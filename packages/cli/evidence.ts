// The words and tables of a backtest and of coverage, shared by the terminal and the report.
import type { Settings } from "../runtime/settings.ts";
import { counted } from "../runtime/text.ts";
import type { Backtest, Rule } from "../suggestions/evidence/backtest.ts";
import type { Coverage } from "../warming/evidence/coverage.ts";
import { percent } from "./output.ts";

export type Table = [head: string[], rows: (string | number)[][]];

export function ruleInForce(settings: Settings): Rule {
  return { min_events: settings.min_events_in_window, min_active_days: settings.min_active_days_in_window };
}

export function ruleName({ min_events: events, min_active_days: days }: Rule): string {
  if (events === 1 && days === 0) return "no events";
  const lines = [events && counted(events, "event"), days && counted(days, "day")].filter(Boolean);
  return lines.length ? `under ${lines.join(" or ")}` : "none";
}

export function backtestTable({ rules, scouts_created }: Backtest): Table {
  return [
    ["skip when", "scans skipped", "empty removed", "productive lost", "scouts lost", "empty after"],
    rules.map((rule) => [
      ruleName(rule),
      ...[rule.scans_skipped, rule.empty_removed, rule.productive_lost].map(percent),
      scouts_created ? percent(rule.scouts_lost) : "-",
      percent(rule.empty_share_after),
    ]),
  ];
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

const LEFT_OUT = {
  below_min_demand: "under the minimum demand",
  over_project_limit: "over the limit per project",
  below_cut: "below the cut",
};

export function coverageTables(coverage: Coverage): Record<"byLookback" | "byMaxShapes" | "leftOut", Table> {
  const numbers = (row: Coverage["by_lookback" | "by_max_shapes" | "left_out"][number]): Table[1][number] => [
    row.projects,
    row.shapes,
    percent(row.demand_share),
  ];
  const marked = (value: number, present: number): string =>
    `${value.toLocaleString("en-US")}${value === present ? " (now)" : ""}`;
  const ofLookback = `of ${coverage.lookback_days} days' demand`;
  return {
    byLookback: [
      ["lookback, days", "projects", "shapes", `of ${coverage.by_lookback.at(-1)?.days} days' demand`],
      coverage.by_lookback.map((row) => [marked(row.days, coverage.lookback_days), ...numbers(row)]),
    ],
    byMaxShapes: [
      ["MAX_SHAPES", "projects", "shapes", ofLookback],
      coverage.by_max_shapes.map((row) => [marked(row.max_shapes, coverage.max_shapes), ...numbers(row)]),
    ],
    leftOut: [
      ["left out now", "whole projects", "shapes", ofLookback],
      coverage.left_out.map((row) => [LEFT_OUT[row.reason], ...numbers(row)]),
    ],
  };
}

export const NO_DEMAND = "The query log has no tagged query in the lookback, so there is nothing to cover.";
