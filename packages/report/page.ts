import { html, raw } from "hono/html";
import { counted, when } from "../runtime/words.ts";
import { isQuiet, ruleInForce, ruleName } from "../suggestions/checking/lines.ts";
import { adviseOnLines, backtestNotes, describeSkips } from "../suggestions/evidence/advice.ts";
import { adviseOnSelection } from "../warming/evidence/advice.ts";
import { funnelNotes } from "../warming/evidence/funnel.ts";
import { payoffNote } from "../warming/evidence/payoff.ts";
import {
  type Chart,
  coverageChart,
  passesChart,
  projectsChart,
  runsChart,
  sharesChart,
  tradeOffChart,
} from "./charts.ts";
import { MAX_PLOTTED, REPORT_DAYS, type Report } from "./gather.ts";
import { backtestTable, coverageTables, funnelTable, payoffTable, type Table } from "./tables.ts";

/** Markup in which every interpolated text has been escaped. */
type Html = ReturnType<typeof html>;

const STYLE = `
:root {
  color-scheme: light dark;
  --page: light-dark(#f5f6f8, #14161a); --card: light-dark(#fff, #1e2127); --rule: light-dark(#dfe2e7, #343942);
  --text: light-dark(#1b1f24, #e7e9ec); --soft: light-dark(#59616c, #a3abb6); --grey: light-dark(#737b87, #929ba8);
  --blue: light-dark(#2f6fd6, #6aa3f5); --green: light-dark(#16865c, #45c294); --amber: light-dark(#d98a00, #f0b646);
  --red: light-dark(#cf3b3b, #f2776f); --violet: light-dark(#8a55c9, #b692e8);
}
body { margin: 0 auto; padding: 24px 12px; max-width: 1080px; background: var(--page); color: var(--text); font: 16px/1.5 system-ui, sans-serif; }
h1 { margin: 0; font-size: 1.7rem; } h2 { margin: 32px 0 12px; font-size: 1.25rem; } h3 { margin: 0 0 4px; font-size: 1rem; }
.summary { font-size: 1.1rem; max-width: 52rem; }
.simulated { padding: 8px 12px; border-left: 4px solid var(--amber); background: var(--card); }
.cards { display: grid; gap: 12px; grid-template-columns: repeat(auto-fill, minmax(min(100%, 420px), 1fr)); }
section { min-width: 0; padding: 14px; border: 1px solid var(--rule); border-radius: 8px; background: var(--card); }
section svg { width: 100%; font-size: 13px; }
.soft, .legend { margin: 4px 0; color: var(--soft); font-size: .875rem; }
.legend { display: flex; flex-wrap: wrap; gap: 0 14px; }
.legend i { display: inline-block; width: 10px; height: 10px; margin-right: 5px; border-radius: 2px; }
.scroll { overflow-x: auto; }
table { width: 100%; margin-top: 8px; border-collapse: collapse; font-size: .875rem; font-variant-numeric: tabular-nums; }
th, td { padding: 5px 0 5px 8px; border-bottom: 1px solid var(--rule); text-align: right; }
th { color: var(--soft); font-weight: 500; vertical-align: bottom; }
th:first-child, td:first-child { min-width: 6.5em; padding-left: 0; text-align: left; overflow-wrap: anywhere; }
@media (max-width: 480px) { table { font-size: .75rem; } th { font-size: .625rem; } th, td { padding-left: 5px; } th:first-child, td:first-child { min-width: 5em; } section { padding: 12px 10px; } }`;

const card = (title: string, ...parts: (Html | false)[]): Html => html`<section><h3>${title}</h3>${parts}</section>`;
const soft = (text: string): Html => html`<p class="soft">${text}</p>`;

function figure({ svg, legend }: Chart): Html {
  const keys = Object.entries(legend).map(
    ([label, color]) => html`<span><i style="background:${color}"></i>${label}</span>`,
  );
  return html`<div class="legend">${keys}</div>${raw(svg)}`;
}

function table([head, rows]: Table): Html {
  const body = rows.map((row) => html`<tr>${row.map((cell) => html`<td>${cell.toLocaleString("en-US")}</td>`)}</tr>`);
  return html`<div class="scroll"><table><tr>${head.map((name) => html`<th>${name}</th>`)}</tr>${body}</table></div>`;
}

function scanCards(report: Report): Html[] {
  if (!report.days.length) return [card("Runs per day", soft("There are no runs in this period."))];
  return [
    card("Runs per day", figure(runsChart(report))),
    card("Skipped and empty shares", figure(sharesChart(report))),
  ];
}

function projectCards(report: Report): Html[] {
  const { projects, settings } = report;
  if (!projects.length) return [card("Projects by activity", soft("There are no approved projects."))];
  const rule = ruleInForce(settings);
  const quiet = projects.filter((project) => isQuiet(project, rule));
  const sample = projects.length === MAX_PLOTTED ? "A sample of " : "";
  const nearest = projects
    .toSorted((a, b) => Math.abs(a.events - rule.min_events) - Math.abs(b.events - rule.min_events))
    .slice(0, 9);
  return [
    card(
      "Projects by activity",
      figure(projectsChart(report)),
      soft(
        `${sample}${counted(projects.length, "approved project")} over the last ${counted(settings.activity_window_days, "day")}, of which ${quiet.length} are quiet. Dashed: the lines (${ruleName(rule)}).`,
      ),
    ),
    card(
      "Nearest the event line",
      table([
        ["project", "events", "days", "today"],
        nearest.map((project) => [
          project.name ?? project.id,
          project.events,
          project.days,
          isQuiet(project, rule) ? "quiet" : "active",
        ]),
      ]),
    ),
  ];
}

function backtestCards(report: Report): Html[] {
  const notes = backtestNotes(report.backtest).map(soft);
  if (!report.backtest.scans) return [card("Backtest", ...notes)];
  const [head, rows] = backtestTable(report.backtest);
  return [
    card(
      "Backtest",
      table([head, rows.map(([name, ...shares], index) => [`${index + 1}. ${name}`, ...shares])]),
      ...notes,
    ),
    card(
      "Trade-off",
      figure(tradeOffChart(report)),
      soft("Higher and further left is better. The numbers are the backtest's rows."),
    ),
  ];
}

function warmingCards(report: Report): Html[] {
  const { coverage, passes } = report;
  const outcomes = card(
    "Warm pass outcomes, warms per day",
    passes.length ? figure(passesChart(report)) : soft("There are no passes in this period."),
  );
  if ("error" in coverage) return [card("Coverage", soft(coverage.error)), outcomes];
  if (report.funnel)
    return [
      card("Why nothing is selected", table(funnelTable(report.funnel)), ...funnelNotes(report.funnel).map(soft)),
      outcomes,
    ];
  const tables = coverageTables(coverage);
  return [
    card(
      "Coverage by lookback",
      figure(coverageChart(coverage, "lookback")),
      table(tables.byLookback),
      soft("Each lookback is under the present MAX_SHAPES."),
    ),
    card("Coverage by MAX_SHAPES", figure(coverageChart(coverage, "max_shapes")), table(tables.byMaxShapes)),
    outcomes,
    card("What the selection leaves out", table(tables.leftOut)),
  ];
}

/** One page that needs no network and runs no script. */
export async function renderReport(report: Report): Promise<string> {
  const title = `Forerunner report${report.simulated ? " (simulated)" : ""}`;
  const summary = [
    ...describeSkips(report.days, REPORT_DAYS, report.now),
    adviseOnLines(report.backtest, report.settings),
    adviseOnSelection(report.coverage),
  ];
  const page = await html`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>${title}</title>
<style>${raw(STYLE)}</style>
<h1>${title}</h1>
${soft(`As of ${when(report.now)}`)}
${report.simulated && html`<p class="simulated">This is a simulated month of a made-up fleet. None of its figures comes from real use.</p>`}
<p class="summary">${summary.join(" ")}</p>
<h2>Scans</h2>
<div class="cards">${scanCards(report)}${projectCards(report)}${backtestCards(report)}</div>
<h2>Warming</h2>
<div class="cards">${report.payoff.total && card("What the passes earned", table(payoffTable(report.payoff)), soft(payoffNote(report.payoff)))}${warmingCards(report)}</div>
</html>`;
  return page.toString();
}
