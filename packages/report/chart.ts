// A chart as SVG text. Colours are CSS variables, so that the page's light and dark themes apply.

import * as Plot from "@observablehq/plot";
import { parseHTML } from "linkedom";
import { PAST_DAYS } from "../assessment/past-days.ts";
import { DAY, floorTo, plus } from "../runtime/time.ts";

export interface Chart {
  svg: string;
  /** Each series' label and colour. */
  legend: Record<string, string>;
  caption?: string;
}

export const COLOR = {
  blue: "var(--blue)",
  green: "var(--green)",
  amber: "var(--amber)",
  red: "var(--red)",
  grey: "var(--grey)",
  /** The settings that are judged, in every chart. */
  judged: "var(--text)",
};
export const SHARE = { grid: true, tickFormat: ".0%", ticks: 5, label: null };
export const DASHED = { strokeDasharray: "5 4", strokeWidth: 1.5 };
export const compact = new Intl.NumberFormat("en-US", { notation: "compact" }).format;

export function draw(legend: Chart["legend"], options: Plot.PlotOptions): Chart {
  const color = { type: "categorical" as const, domain: Object.keys(legend), range: Object.values(legend) };
  const { document } = parseHTML("<html></html>");
  const frame = { width: 420, height: 250, marginTop: 28, marginRight: 20, marginBottom: 44, marginLeft: 46 };
  return { legend, svg: Plot.plot({ document, color, ...frame, ...options }).outerHTML };
}

export function month(now: Date): Plot.ScaleOptions {
  const end = plus(floorTo(now, DAY), DAY);
  return {
    type: "utc",
    domain: [plus(end, -PAST_DAYS * DAY), end],
    ticks: "week",
    tickFormat: "%b %-d",
    label: null,
  };
}

/** Stacked counts for each day of the month. The series are the legend's. */
export function dailyBars(
  now: Date,
  legend: Chart["legend"],
  rows: [time: Date, counts: Record<string, number>][],
): Chart {
  const bars = [...Map.groupBy(rows, ([time]) => floorTo(time, DAY).getTime())].flatMap(([day, group]) =>
    Object.keys(legend).map((series) => ({
      day: new Date(day),
      series,
      count: group.reduce((sum, [, counts]) => sum + (counts[series] ?? 0), 0),
    })),
  );
  return draw(legend, {
    marginBottom: 28,
    x: month(now),
    y: {
      grid: true,
      label: null,
      ticks: 5,
      tickFormat: (count: number) => (Number.isInteger(count) ? compact(count) : ""),
    },
    marks: [
      Plot.rectY(bars, {
        x: "day",
        interval: "day",
        y: "count",
        fill: "series",
        title: (bar) => `${bar.count} ${bar.series}`,
      }),
      Plot.ruleY([0]),
    ],
  });
}
