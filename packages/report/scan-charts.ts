import * as Plot from "@observablehq/plot";
import type { Assessment } from "../assessment/assess.ts";
import { counted } from "../presentation/words.ts";
import { ruleInForce, ruleName } from "../suggestions/checking/thresholds.ts";
import { MOST_SAMPLED, type SampledRoot } from "../suggestions/evidence/fleet.ts";
import { type Chart, COLOR, compact, DASHED, dailyBars, draw, SHARE } from "./chart.ts";

export function scansChart({ scans: { days }, now }: Assessment): Chart {
  return dailyBars(
    now,
    { "found something": COLOR.green, "found nothing": COLOR.amber, failed: COLOR.red, skipped: COLOR.blue },
    days.map(({ day, completed, empty, failed, skipped }) => [
      day,
      { "found something": completed - empty, "found nothing": empty, failed, skipped },
    ]),
  );
}

const TREATMENTS: Record<SampledRoot["treatment"], [label: string, color: string]> = {
  active: ["scanned", COLOR.green],
  quiet: ["skipped as quiet", COLOR.blue],
  allowlisted: ["allowlisted, so always scanned", COLOR.amber],
  audited: ["quiet, but scanned as an audit", COLOR.red],
  not_planned: ["never scanned: blocklisted, unseen or not eligible", COLOR.grey],
};

export function projectsChart({ scans: { projects }, subject: { settings } }: Assessment): Chart {
  const { min_events, min_active_days } = ruleInForce(settings);
  const most = Math.max(1000, min_events, ...projects.map(({ events }) => events));
  const treatments = Object.entries(TREATMENTS).filter(([key]) => projects.some(({ treatment }) => treatment === key));
  const line = { ...DASHED, stroke: COLOR.judged };
  const chart = draw(Object.fromEntries(treatments.map(([, series]) => series)), {
    x: {
      type: "symlog",
      domain: [0, most],
      label: "events",
      tickFormat: compact,
      ticks: [0, 10, 100, 1e3, 1e4, 1e5, 1e6, 1e7].filter((tick) => tick <= most),
    },
    y: { domain: [0, settings.activity_window_days + 1], grid: true, label: "days with an event", ticks: 5 },
    marks: [
      Plot.dot(projects, {
        x: "events",
        y: "days",
        r: 3,
        fillOpacity: 0.55,
        fill: ({ treatment }: SampledRoot) => TREATMENTS[treatment][0],
        title: ({ id, name, events, days, treatment }: SampledRoot) =>
          `${name ?? id}: ${counted(events, "event")}, ${counted(days, "day")}; ${TREATMENTS[treatment][0]}`,
      }),
      Plot.ruleX(min_events ? [min_events] : [], line),
      Plot.ruleY(min_active_days ? [min_active_days - 0.5] : [], line),
    ],
  });
  const sample = projects.length === MOST_SAMPLED ? `, in a sample of ${MOST_SAMPLED.toLocaleString("en-US")}` : "";
  return { ...chart, caption: `Each dot is a project${sample}. The quiet ones are left of or under a dashed line.` };
}

export function rulesChart({ scans: { backtest } }: Assessment): Chart {
  const [avoided, lost] = ["empty scans avoided", "useful scans lost"];
  // On two lines, to fit beside the bars.
  const rows = (backtest?.rules ?? []).map((rule) => ({ ...rule, name: ruleName(rule).replace(" or", "\nor") }));
  const bar = (x: string, fill: string, inset: object): Plot.Markish =>
    Plot.barX(rows, { x, y: "name", fill: () => fill, ...inset });
  return draw(
    { [avoided]: COLOR.green, [lost]: COLOR.red },
    {
      height: 40 + 32 * rows.length,
      marginTop: 8,
      marginBottom: 28,
      marginLeft: 130,
      x: { ...SHARE, domain: [0, 1], ticks: 4 },
      y: { label: null, domain: rows.map(({ name }) => name), padding: 0.2, tickSize: 0 },
      marks: [
        bar("empty_removed", avoided, { insetBottom: 13 }),
        bar("productive_lost", lost, { insetTop: 13 }),
        Plot.ruleX([0]),
      ],
    },
  );
}
