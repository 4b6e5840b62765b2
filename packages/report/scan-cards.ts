import * as Plot from "@observablehq/plot";
import type { Assessment } from "../assessment/assess.ts";
import { counted, dollars, wholePercent } from "../presentation/words.ts";
import { isSameRule, type Rule, ruleInForce, ruleName } from "../suggestions/checking/thresholds.ts";
import { backtestNotes } from "../suggestions/evidence/advice.ts";
import { describeBatchUse } from "../suggestions/evidence/batches.ts";
import { describeOffer } from "../suggestions/evidence/describe-savings.ts";
import { MOST_SAMPLED, type SampledRoot } from "../suggestions/evidence/fleet.ts";
import { type Chart, COLOR, compact, DASHED, dailyBars, draw, SHARE } from "./chart.ts";
import { ADVISED, card, figure, type Mark, type Part, soft, table } from "./markup.ts";
import { backtestTable } from "./tables.ts";

function markedRules({ subject: { settings }, scans }: Assessment): (Mark & { rule: Rule })[] {
  const judged = { kind: "judged" as const, label: scans.verdict.label, rule: ruleInForce(settings) };
  const set = { ...scans.verdict.advice.set, ...scans.verdict.also?.set };
  return "min_events_in_window" in set
    ? [judged, { ...ADVISED, rule: ruleInForce({ ...settings, ...set }) }]
    : [judged];
}

const TREATMENTS: Record<SampledRoot["treatment"], [label: string, color: string]> = {
  active: ["scanned", COLOR.green],
  quiet: ["skipped as quiet", COLOR.blue],
  allowlisted: ["allowlisted, so always scanned", COLOR.amber],
  audited: ["quiet, but scanned as an audit", COLOR.red],
  not_planned: ["never scanned: blocklisted, unseen or not eligible", COLOR.grey],
};

function runsCard({ scans: { days }, now }: Assessment): Part {
  const legend = {
    "found something": COLOR.green,
    "found nothing": COLOR.amber,
    failed: COLOR.red,
    skipped: COLOR.blue,
  };
  const bars = dailyBars(
    now,
    legend,
    days.map(({ day, completed, empty, failed, skipped }) => [
      day,
      { "found something": completed - empty, "found nothing": empty, failed, skipped },
    ]),
  );
  const dearest = Math.max(...days.map(({ cost_usd }) => cost_usd));
  return (
    days.length > 0 &&
    card(
      "Scans each day",
      figure(bars),
      dearest > 0 && soft(`The most expensive day cost ${dollars(dearest)}. daily_budget_usd sets a ceiling.`),
    )
  );
}

function projectsChart(assessment: Assessment): Chart {
  const {
    scans: { projects },
    subject: { settings },
  } = assessment;
  const marked = markedRules(assessment);
  const most = Math.max(1000, ...marked.map(({ rule }) => rule.min_events), ...projects.map(({ events }) => events));
  const treatments = Object.entries(TREATMENTS).filter(([key]) => projects.some(({ treatment }) => treatment === key));
  const rules = marked.map(({ kind, label, rule }) => [`skip ${ruleName(rule)} (${label})`, COLOR[kind]]);
  return draw(Object.fromEntries([...treatments.map(([, series]) => series), ...rules]), {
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
      // Where both rules have the same threshold, their dashes take turns.
      ...marked.flatMap(({ kind, rule: { min_events, min_active_days } }, index) => {
        const line = { ...DASHED, stroke: COLOR[kind], strokeDashoffset: 4.5 * index };
        return [
          Plot.ruleX(min_events ? [min_events] : [], line),
          Plot.ruleY(min_active_days ? [min_active_days - 0.5] : [], line),
        ];
      }),
    ],
  });
}

function projectsCard(assessment: Assessment): Part {
  const {
    scans: { projects },
    subject: { settings },
  } = assessment;
  const quiet = projects.filter(({ treatment }) => treatment === "quiet").length;
  const which = `${projects.length === MOST_SAMPLED ? "a sample of " : ""}${counted(projects.length, "approved project")}`;
  return (
    projects.length > 0 &&
    card(
      "Which projects are too quiet to scan",
      figure(projectsChart(assessment)),
      soft(
        `Each dot is a project's last ${counted(settings.activity_window_days, "day")}. One that is left of or under a dashed line is quiet. Today ${wholePercent(quiet / projects.length)} of ${which} would be skipped.`,
      ),
    )
  );
}

function backtestCards(assessment: Assessment): Part[] {
  const { backtest } = assessment.scans;
  if (!backtest?.scans || backtest.is_partial) return [];
  const marks = backtest.rules.map((rule) => markedRules(assessment).find((mark) => isSameRule(mark.rule, rule)));
  const [removed, lost] = ["removed, of the scans that found nothing", "lost, of the useful ones"];
  const rows = backtest.rules.map((rule, index) => {
    const name = marks[index] ? `${ruleName(rule)} (${marks[index].label})` : ruleName(rule);
    // On two lines, to fit beside the bars.
    return { ...rule, name: name.replace(/ (or|\()/, "\n$1") };
  });
  const bar = (x: string, fill: string, inset: object): Plot.Markish =>
    Plot.barX(rows, { x, y: "name", fill: () => fill, ...inset });
  const chart = draw(
    { [removed]: COLOR.green, [lost]: COLOR.red },
    {
      height: 40 + 32 * rows.length,
      marginTop: 8,
      marginBottom: 28,
      marginLeft: 156,
      x: { ...SHARE, domain: [0, 1], ticks: 4 },
      y: { label: null, domain: rows.map(({ name }) => name), padding: 0.2, tickSize: 0 },
      marks: [
        bar("empty_removed", removed, { insetBottom: 13 }),
        bar("productive_lost", lost, { insetTop: 13 }),
        Plot.ruleX([0]),
      ],
    },
  );
  return [
    backtest.rules.some((rule) => rule.scans_skipped) &&
      card("What each rule for skipping would have done", figure(chart)),
    card("The rules in figures", table(backtestTable(backtest), marks), ...backtestNotes(backtest).map(soft)),
  ];
}

const ONLY_WHILE = { unchanged_refresh_days: "not while nothing changes", unseen_after_days: "not while nobody looks" };

function rescansCard({ scans: { savings, batches, costUsd }, subject: { settings } }: Assessment): Part {
  const use = describeBatchUse(batches, savings?.price?.usd ?? costUsd);
  if (!savings?.projects) return use.length > 0 && card("What became of the scans", ...use.map(soft));
  const { after: present } = savings.bill;
  const inForce = (["unchanged_refresh_days", "unseen_after_days"] as const)
    .filter((setting) => settings[setting])
    .map((setting) => ONLY_WHILE[setting]);
  const rows = [
    { name: inForce.length ? `${inForce.join(", and ")} (as set)` : "whenever it is due", bill: present },
    ...savings.offers.map(({ setting, bill }) => ({
      name: inForce.length ? `also ${ONLY_WHILE[setting]}` : ONLY_WHILE[setting],
      bill,
    })),
  ];
  const cells = rows.map(({ name, bill }) => [
    name,
    bill?.scans ?? "-",
    typeof bill?.usd === "number" ? dollars(bill.usd) : "-",
  ]);
  return card(
    "Scanning again only when it can matter",
    table([["scan again", "scans in 30 days", "cost"], cells]),
    ...[...savings.offers.map((offer) => describeOffer(offer, present)), ...use].map(soft),
  );
}

export function scanCards(assessment: Assessment): Part[] {
  return [runsCard(assessment), rescansCard(assessment), projectsCard(assessment), ...backtestCards(assessment)].filter(
    Boolean,
  );
}
