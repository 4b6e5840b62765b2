// The tables that the terminal and the report share.

import { SECOND } from "../runtime/time.ts";
import { duration, percent } from "../runtime/words.ts";
import { ruleName } from "../suggestions/checking/lines.ts";
import type { Backtest } from "../suggestions/evidence/backtest.ts";
import type { Coverage } from "../warming/evidence/coverage.ts";
import type { Funnel } from "../warming/evidence/funnel.ts";
import type { DailyPayoff, Measured } from "../warming/evidence/payoff.ts";
import type { AtLife, Policy } from "../warming/evidence/policies.ts";
import { lifeInWords } from "../warming/lives/describe.ts";

export type Table = [head: string[], rows: (string | number)[][]];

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
      [
        ...coverage.left_out.map((row) => [LEFT_OUT[row.reason], ...numbers(row)]),
        ["rare variants of selected shapes", 0, 0, percent(coverage.rare_variants_share)],
      ],
    ],
  };
}

export const NO_DEMAND = "The query log has no tagged query in the lookback, so there is nothing to cover.";

export function funnelTable({ steps }: Funnel): Table {
  return [["query log", "rows left"], steps.map(({ step, rows }) => [step, rows])];
}

export function payoffTable({ days, total }: DailyPayoff): Table {
  const seconds = (value: number): string => duration(value * SECOND);
  const spared = (measured: Measured): string => {
    const interval = measured.waiting_saved_interval?.map(seconds).join(" to ");
    return `${seconds(measured.waiting_saved_seconds)}${interval ? ` (${interval})` : ""}`;
  };
  return [
    ["day", "warms", "query time", "read", "forecast", "query time spared", "forecast"],
    [...days, ...(total && days.length > 1 ? [{ day: "all", ...total }] : [])].map(
      ({ day, warms, query_seconds, measured, forecast }) => [
        day,
        warms,
        seconds(query_seconds),
        measured?.by === "hits" ? percent(measured.read) : "-",
        percent(forecast.read),
        measured ? spared(measured) : "not measured",
        seconds(forecast.waiting_saved_seconds),
      ],
    ),
  ];
}

export const ABOUT_LIVES =
  "These are shares of the query time in the log. A log cannot show the misses of a cache that is shorter than its own.";

export function livesTable(lives: AtLife[]): Table {
  const share = (value: number | null): string => (value === null ? "-" : percent(value));
  return [
    ["if results lasted", "the cache alone would spare", "with warming"],
    lives.map(({ seconds, cache_alone, with_warming }) => [
      lifeInWords(seconds),
      share(cache_alone),
      share(with_warming),
    ]),
  ];
}

export function policyName({ min_chance, in_force }: Policy): string {
  const name = min_chance === null ? "no warming" : min_chance ? `MIN_CHANCE ${min_chance}` : "hourly (MIN_CHANCE 0)";
  return in_force ? `${name} (in force)` : name;
}

export function inChanceOrder(policies: Policy[]): Policy[] {
  return policies.toSorted((a, b) => (b.min_chance ?? 2) - (a.min_chance ?? 2));
}
