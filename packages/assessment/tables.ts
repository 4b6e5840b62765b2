// The tables that several commands show.

import { duration, percent } from "../presentation/words.ts";
import { SECOND } from "../runtime/time.ts";
import { ruleName } from "../suggestions/checking/thresholds.ts";
import type { Backtest } from "../suggestions/evidence/backtest.ts";
import type { Funnel } from "../warming/ingest/funnel.ts";
import type { DailyPayoff, Measured } from "../warming/payoff/payoff.ts";
import type { Coverage, Covered } from "../warming/select/coverage.ts";

export type Table = [head: string[], rows: (string | number)[][]];

export function backtestTable({ rules, scouts_created }: Backtest): Table {
  return [
    [
      "skip when",
      "scans skipped",
      "empty scans removed",
      "useful scans lost",
      "accepted suggestions lost",
      "empty, of those left",
    ],
    rules.map((rule) => [
      ruleName(rule),
      ...[rule.scans_skipped, rule.empty_removed, rule.productive_lost].map(percent),
      scouts_created ? percent(rule.scouts_lost) : "-",
      percent(rule.empty_share_after),
    ]),
  ];
}

const LEFT_OUT = {
  below_min_demand: "asked for too seldom (MIN_QUERY_COUNT)",
  over_project_limit: "too many in one project (MAX_SHAPES_PER_PROJECT)",
  below_cut: "too many in all (MAX_SHAPES)",
};

function numbers({ projects, shapes, demand_share }: Covered): Table[1][number] {
  return [projects, shapes, percent(demand_share)];
}

function leftOutTable({ lookback_days, left_out, rare_variants_share }: Coverage): Table {
  return [
    ["never warmed", "whole projects", "shapes", `of ${lookback_days} days' requests`],
    [
      ...left_out.map((row) => [LEFT_OUT[row.reason], ...numbers(row)]),
      ["a rare variant of a selected shape", 0, 0, percent(rare_variants_share)],
    ],
  ];
}

export function coverageTables(coverage: Coverage): Table[] {
  const marked = (value: number, present: number): string =>
    `${value.toLocaleString("en-US")}${value === present ? " (as set)" : ""}`;
  return [
    [
      ["lookback, days", "projects", "shapes", `of ${coverage.by_lookback.at(-1)?.days} days' requests`],
      coverage.by_lookback.map((row) => [marked(row.days, coverage.lookback_days), ...numbers(row)]),
    ],
    [
      ["MAX_SHAPES", "projects", "shapes", `of ${coverage.lookback_days} days' requests`],
      coverage.by_max_shapes.map((row) => [marked(row.max_shapes, coverage.max_shapes), ...numbers(row)]),
    ],
    leftOutTable(coverage),
  ];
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
    ["day", "warms", "their time", "read", "(forecast)", "query time saved", "(forecast)"],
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
