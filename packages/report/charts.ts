// Each chart as SVG text. Colours are CSS variables, so that the page's light and dark themes apply.
import * as Plot from "@observablehq/plot";
import { parseHTML } from "linkedom";
import { DAY, floorTo, plus } from "../runtime/time.ts";
import { isQuiet, ruleInForce, ruleName } from "../suggestions/checking/lines.ts";
import { EMPTY_GOAL } from "../suggestions/evidence/advice.ts";
import type { Coverage } from "../warming/evidence/coverage.ts";
import { REPORT_DAYS, type Report } from "./gather.ts";

export interface Chart {
  svg: string;
  /** Each series' label and colour. */
  legend: Record<string, string>;
}

const [BLUE, GREEN, AMBER, RED, GREY, VIOLET] = ["blue", "green", "amber", "red", "grey", "violet"].map(
  (name) => `var(--${name})`,
) as [string, string, string, string, string, string];
const SHARE = { grid: true, tickFormat: ".0%", ticks: 5, label: null };

function draw(legend: Chart["legend"], options: Plot.PlotOptions): Chart {
  const color = { type: "categorical" as const, domain: Object.keys(legend), range: Object.values(legend) };
  const { document } = parseHTML("<html></html>");
  const frame = { width: 420, height: 270, marginTop: 28, marginRight: 20, marginBottom: 44, marginLeft: 46 };
  return {
    legend,
    svg: Plot.plot({ document, color, ...frame, ...options }).outerHTML,
  };
}

function month(now: Date): Plot.ScaleOptions {
  const end = plus(floorTo(now, DAY), DAY);
  return {
    type: "utc",
    domain: [plus(end, -REPORT_DAYS * DAY), end],
    ticks: "week",
    tickFormat: "%b %-d",
    label: null,
  };
}

function dailyBars(now: Date, legend: Chart["legend"], rows: { day: Date; series: string; count: number }[]): Chart {
  const totals = [...Map.groupBy(rows, ({ day, series }) => `${floorTo(day, DAY).getTime()} ${series}`).values()].map(
    (group) => ({ ...group[0], count: group.reduce((sum, row) => sum + row.count, 0) }),
  );
  return draw(legend, {
    x: month(now),
    y: {
      grid: true,
      label: null,
      ticks: 5,
      tickFormat: (count: number) => (Number.isInteger(count) ? compact(count) : ""),
    },
    marks: [
      Plot.rectY(totals, {
        x: "day",
        interval: "day",
        y: "count",
        fill: "series",
        order: Object.keys(legend),
        title: (row) => `${row.count} ${row.series}`,
      }),
      Plot.ruleY([0]),
    ],
  });
}

const compact = new Intl.NumberFormat("en-US", { notation: "compact" }).format;

export function runsChart({ days, now }: Report): Chart {
  const rows = days.flatMap(({ day, completed, empty, failed, skipped }) =>
    Object.entries({ productive: completed - empty, empty, failed, skipped }).map(([series, count]) => ({
      day,
      series,
      count,
    })),
  );
  return dailyBars(now, { productive: GREEN, empty: AMBER, failed: RED, skipped: BLUE }, rows);
}

export function passesChart({ passes, now }: Report): Chart {
  const colors = {
    warmed: GREEN,
    already_fresh: BLUE,
    failed: RED,
    backed_off: AMBER,
    project_gone: VIOLET,
    over_budget: "var(--text)",
    withheld: "var(--rule)",
    dropped: GREY,
  };
  const outcomes = Object.keys(colors) as (keyof typeof colors)[];
  const rows = passes.flatMap((pass) =>
    outcomes.map((key) => ({ day: pass.started_at, series: key.replace("_", " "), count: pass[key] })),
  );
  return dailyBars(now, Object.fromEntries(outcomes.map((key) => [key.replace("_", " "), colors[key]])), rows);
}

export function sharesChart({ days, now }: Report): Chart {
  const [skippedOfAll, emptyOfFinished] = ["skipped, of all", "empty, of finished scans"];
  const rows = days.flatMap(({ day, completed, empty, failed, skipped }) => [
    { day: plus(day, DAY / 2), series: skippedOfAll, share: skipped / (completed + failed + skipped) },
    { day: plus(day, DAY / 2), series: emptyOfFinished, share: empty / completed },
  ]);
  return draw(
    { [skippedOfAll]: BLUE, [emptyOfFinished]: AMBER, "goal for empty: 1 in 10": GREY },
    {
      x: month(now),
      y: SHARE,
      marks: [
        Plot.ruleY([0]),
        Plot.ruleY([EMPTY_GOAL], { stroke: GREY, strokeWidth: 2, strokeDasharray: "5 4" }),
        Plot.line(rows, { x: "day", y: "share", stroke: "series" }),
        Plot.dot(rows, { x: "day", y: "share", fill: "series", r: 2.5 }),
      ],
    },
  );
}

export function projectsChart({ projects, settings }: Report): Chart {
  const rule = ruleInForce(settings);
  const most = Math.max(1000, rule.min_events, ...projects.map(({ events }) => events));
  const line = { strokeDasharray: "5 4", strokeWidth: 1.5 };
  return draw(
    { active: GREEN, quiet: BLUE },
    {
      x: {
        type: "symlog",
        domain: [0, most],
        label: "events",
        tickFormat: compact,
        ticks: [0, 10, 100, 1e3, 1e4, 1e5, 1e6, 1e7].filter((tick) => tick <= most),
      },
      y: { domain: [0, settings.activity_window_days + 1], grid: true, label: "active days", ticks: 5 },
      marks: [
        Plot.dot(projects, {
          x: "events",
          y: "days",
          r: 3,
          fillOpacity: 0.55,
          fill: (project) => (isQuiet(project, rule) ? "quiet" : "active"),
          title: ({ id, name, events, days }) => `${name ?? id}: ${events} events, ${days} days`,
        }),
        rule.min_events ? Plot.ruleX([rule.min_events], line) : null,
        rule.min_active_days ? Plot.ruleY([rule.min_active_days - 0.5], line) : null,
      ],
    },
  );
}

/** Points are numbered as the rows of the backtest's table. */
export function tradeOffChart({ backtest, settings }: Report): Chart {
  const present = ruleName(ruleInForce(settings));
  const numbered = backtest.rules.map((rule, index) => ({ ...rule, number: index + 1 }));
  // Rules that score alike share a point, or their numbers would overprint.
  const alike = Map.groupBy(numbered, (rule) =>
    [rule.productive_lost, rule.empty_removed].map((share) => share.toFixed(2)).join(),
  );
  const points = [...alike.values()].map((rules) => ({
    productive_lost: rules[0]?.productive_lost ?? 0,
    empty_removed: rules[0]?.empty_removed ?? 0,
    numbers: rules.map((rule) => rule.number).join(),
    names: rules.map(ruleName).join("; "),
    series: rules.some((rule) => ruleName(rule) === present) ? "present rule" : "other rules",
  }));
  const at = { x: "productive_lost", y: "empty_removed" };
  const frontier = points.filter(
    (a) => !points.some((b) => b.empty_removed > a.empty_removed && b.productive_lost <= a.productive_lost),
  );
  return draw(
    { "present rule": GREEN, "other rules": GREY },
    {
      x: {
        ...SHARE,
        label: "productive batches lost",
        domain: [0, Math.max(0.05, ...points.map((point) => point.productive_lost))],
        nice: true,
        insetLeft: 12,
      },
      y: { ...SHARE, label: "empty batches removed", domain: [0, 1] },
      marks: [
        Plot.line(frontier, { ...at, sort: "productive_lost", stroke: GREY }),
        Plot.dot(points, { ...at, r: 5, fill: "series", stroke: "var(--card)", title: "names" }),
        Plot.text(points, { ...at, text: "numbers", dx: 8, dy: 10, textAnchor: "start", fontWeight: "bold" }),
      ],
    },
  );
}

export function coverageChart(coverage: Coverage, by: "lookback" | "max_shapes"): Chart {
  const rows =
    by === "lookback"
      ? coverage.by_lookback.map((row) => ({ ...row, x: row.days }))
      : coverage.by_max_shapes.map((row) => ({ ...row, x: row.max_shapes }));
  const most = Math.max(1, ...rows.map((row) => row.projects));
  const projects = `projects, of ${most.toLocaleString("en-US")}`;
  const points = rows.flatMap((row) => [
    { x: row.x, series: "demand", share: row.demand_share },
    { x: row.x, series: projects, share: row.projects / most },
  ]);
  return draw(
    { demand: GREEN, [projects]: BLUE, "present setting": GREY },
    {
      x: {
        type: "log",
        label: by === "lookback" ? "lookback, days" : "MAX_SHAPES",
        tickFormat: compact,
        ticks: rows.map((row) => row.x).filter((x) => by === "lookback" || Number.isInteger(Math.log10(x))),
      },
      y: { ...SHARE, domain: [0, 1] },
      marks: [
        Plot.ruleX([by === "lookback" ? coverage.lookback_days : coverage.max_shapes], {
          stroke: GREY,
          strokeWidth: 2,
          strokeDasharray: "5 4",
        }),
        Plot.line(points, { x: "x", y: "share", stroke: "series", marker: "circle" }),
      ],
    },
  );
}
