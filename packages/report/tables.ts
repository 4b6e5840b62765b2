// The tables that the terminal and the report share.

import { isMisfit, ONLY_ONCE_FIXED } from "../assessment/warming/sentences.ts";
import { duration, percent } from "../presentation/words.ts";
import { HOUR, SECOND } from "../runtime/time.ts";
import { ruleName } from "../suggestions/checking/thresholds.ts";
import type { Backtest } from "../suggestions/evidence/backtest.ts";
import { ttlInWords } from "../warming/forecast/ttl/describe.ts";
import type { Funnel } from "../warming/ingest/funnel.ts";
import type { DailyPayoff, Measured } from "../warming/payoff/payoff.ts";
import type { AtTtl, Policy } from "../warming/replay/policies.ts";
import type { WarmingSavings } from "../warming/replay/savings.ts";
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

export function leftOutTable({
  lookback_days,
  left_out,
  rare_variants_share,
}: Pick<Coverage, "lookback_days" | "left_out" | "rare_variants_share">): Table {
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
    ["day", "warms", "their time", "read", "as forecast", "query time spared", "as forecast"],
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

export function aboutTtls(ttls: AtTtl[]): string {
  const shares = "These are shares of the query time in the log.";
  if (ttls.every(({ cache_alone }) => cache_alone !== null)) return shares;
  return `${shares} A TTL shorter than your cache's has no figure, since a log of misses lacks the requests that it would also miss.`;
}

export function ttlsTable(ttls: AtTtl[]): Table {
  const share = (value: number | null): string => (value === null ? "-" : percent(value));
  return [
    ["if results lasted", "the cache alone would spare", "with warming"],
    ttls.map(({ seconds, cache_alone, with_warming }) => [
      ttlInWords(seconds),
      share(cache_alone),
      share(with_warming),
    ]),
  ];
}

export function policyName({ min_chance }: Policy): string {
  if (min_chance === null) return "no warming";
  return min_chance ? String(min_chance) : "0, every hour";
}

/** In the order of `inChanceOrder`. A log with no durations gives no times. */
export function policiesTable({ policies, has_durations }: WarmingSavings): Table {
  return [
    ["MIN_CHANCE", "page waiting spared", "query time spared", "warms' time", "times users' own", "warms read"],
    inChanceOrder(policies).map((row) => [
      policyName(row),
      percent(row.page_waiting_saved),
      percent(row.waiting_saved),
      has_durations ? duration(row.warm_hours * HOUR) : "-",
      row.cost.toFixed(1),
      row.warms ? percent(row.read) : "-",
    ]),
  ];
}

const ABOUT_POLICIES =
  "MIN_CHANCE is the least chance of being read at which a result is warmed. At 0, each shape's most requested variant is warmed every hour. \"Times users' own\" is the warms' query time over that of users' own queries with no warming.";

export function aboutPolicies(savings: WarmingSavings): string {
  return isMisfit(savings) ? `${ONLY_ONCE_FIXED} ${ABOUT_POLICIES}` : ABOUT_POLICIES;
}

/** From no warming to the most. */
export function inChanceOrder(policies: Policy[]): Policy[] {
  return policies.toSorted((a, b) => (b.min_chance ?? 2) - (a.min_chance ?? 2));
}
