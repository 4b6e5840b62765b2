import { html, raw } from "hono/html";
import type { Assessment } from "../assessment/assess.ts";
import { isDeployed } from "../assessment/subject.ts";
import { when } from "../presentation/words.ts";
import { scanCards } from "./scan-cards.ts";
import { firstScreen, type NextStep, opening } from "./summary.ts";
import { warmingCards } from "./warming-cards.ts";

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
.summary { margin-top: 12px; } .opening { margin-bottom: 12px; }
dl { display: grid; gap: 12px 24px; grid-template-columns: repeat(auto-fit, minmax(8.5rem, 1fr)); margin: 8px 0 0; }
.summary dl { margin: 0; grid-template-columns: repeat(auto-fit, minmax(13rem, 1fr)); }
.caveat { margin: 6px 0 0; padding-left: 8px; border-left: 3px solid var(--amber); color: var(--text); font-size: .8125rem; }
dt { font-size: .875rem; font-weight: 600; } dd { margin: 0; color: var(--soft); font-size: .8125rem; line-height: 1.35; }
dd b { display: block; color: var(--text); font-size: 1.375rem; line-height: 1.3; }
.advice { margin-top: 16px; padding-left: 12px; border-left: 4px solid var(--violet); } .advice p { margin: 0; } .advice .soft { margin-top: 6px; }
code { font-size: .9em; } p, dd { overflow-wrap: break-word; }
code.command { display: block; margin-top: 4px; padding: 6px 8px; border: 1px solid var(--rule); border-radius: 4px; font-size: .8125rem; overflow-wrap: anywhere; user-select: all; }
.incomplete, .simulated { padding: 8px 12px; border-left: 4px solid var(--amber); background: var(--card); }
.cards { display: grid; gap: 12px; grid-template-columns: repeat(auto-fill, minmax(min(100%, 420px), 1fr)); }
section { min-width: 0; padding: 14px; border: 1px solid var(--rule); border-radius: 8px; background: var(--card); }
figure { margin: 0; } figure svg { width: 100%; font-size: 13px; }
.soft, .legend { margin: 4px 0; color: var(--soft); font-size: .875rem; }
.legend { display: flex; flex-wrap: wrap; gap: 0 14px; }
.legend svg { width: 10px; height: 10px; margin-right: 5px; }
.scroll { overflow-x: auto; }
table { width: 100%; margin-top: 8px; border-collapse: collapse; font-size: .875rem; font-variant-numeric: tabular-nums; }
th, td { padding: 5px 0 5px 8px; border-bottom: 1px solid var(--rule); text-align: right; } td + td { white-space: nowrap; }
tr.judged, tr.advised { font-weight: 700; } tr.advised { color: var(--violet); }
th { color: var(--soft); font-weight: 500; vertical-align: bottom; }
th:first-child, td:first-child { min-width: 8.5em; padding-left: 0; text-align: left; }
@media (max-width: 480px) { table { font-size: .75rem; } th { font-size: .625rem; } th, td { padding-left: 5px; } th:first-child, td:first-child { min-width: 5em; } section { padding: 12px 10px; } }
@media screen and (max-width: 480px) { body { padding-top: 12px; } h1 { font-size: 1.35rem; } .summary { display: flex; flex-direction: column; } .summary .advice { order: -1; margin: 0 0 14px; font-size: .9375rem; } }
@page { margin: 12mm; }
@media print {
  :root { color-scheme: light; font-size: 12px; } body { padding: 0; background: none; font-size: 1rem; }
  .cards { grid-template-columns: 1fr 1fr; grid-auto-flow: dense; } section:has(th:nth-child(5)) { grid-column: 1 / -1; } section { break-inside: avoid; } h2 { break-after: avoid; }
  dl, .summary dl { grid-template-columns: repeat(3, 1fr); } dd b { font-size: 1.25rem; } table { font-size: .8rem; }
}`;

/** One page that needs no network and runs no script. */
export async function renderReport(assessment: Assessment, nextStep: NextStep): Promise<string> {
  const { subject, now, order, change } = assessment;
  const isSimulated = subject.kind === "sample";
  const title = `Forerunner report${isSimulated ? " (simulated)" : ""}`;
  const halves = {
    scans: { name: "AI scans", verdict: assessment.scans.verdict, cards: scanCards(assessment) },
    warming: { name: "Cache warming", verdict: assessment.warming.verdict, cards: warmingCards(assessment) },
  };
  const settings = [
    !isDeployed(subject) && "The settings are the defaults, but with every tier open and up to 500 scans a tick.",
    subject.assignments.length > 0 && `With --set ${subject.assignments.join(" ")}.`,
  ];
  const page = await html`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>${title}</title>
<style>${raw(STYLE)}</style>
<h1>${title}</h1>
<p class="soft">As of ${when(now)}. ${settings.filter(Boolean).join(" ")}</p>
${isSimulated && html`<p class="simulated">This is a simulated month of a made-up fleet. None of its figures comes from real use.</p>`}
${firstScreen(assessment, nextStep)}
${order.map((half) => halves[half]).map(({ name, verdict, cards }) => html`<h2>${name}</h2>${opening(verdict, change, nextStep)}<div class="cards">${cards}</div>`)}
</html>`;
  return page.toString();
}
