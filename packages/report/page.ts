import { html, raw } from "hono/html";
import type { Assessment } from "../assessment/assess.ts";
import { describeIncomplete } from "../assessment/incomplete.ts";
import type { ChartName, Section, Topic } from "../assessment/outline.ts";
import { SECTIONS, those } from "../assessment/outline.ts";
import { isDeployed } from "../assessment/subject.ts";
import type { Changes } from "../presentation/advice.ts";
import { describeLeftOut } from "../presentation/left-out.ts";
import { when } from "../presentation/words.ts";
import type { Chart } from "./chart.ts";
import { figure, type Html, prose, soft, table } from "./markup.ts";
import { projectsChart, rulesChart, scansChart } from "./scan-charts.ts";
import { STYLE } from "./style.ts";
import { passesChart, payoffChart, policiesChart, weekChart } from "./warming-charts.ts";

/** Gives the command that makes or tries a change, and the words that lead up to it. */
export type NextStep = (changes: Changes) => { purpose: string; command: string };

const CHARTS: Record<ChartName, (assessment: Assessment) => Chart | undefined> = {
  passes: passesChart,
  payoff: payoffChart,
  week: weekChart,
  policies: policiesChart,
  scans: scansChart,
  projects: projectsChart,
  rules: rulesChart,
};

function sentence({ figure, finding }: Topic): Html {
  return html`${figure && html`<b>${figure}</b> `}${prose(finding)}`;
}

/** A file that is incomplete puts every figure in doubt, so it counts as a failure. */
function firstScreen({ summary, subject }: Assessment): Html {
  const incomplete = (subject.incomplete ?? []).map((file) => ({ title: "File", finding: describeIncomplete(file) }));
  const healthy = isDeployed(subject) ? "No warm or scan is failing." : "No fault shows in this data.";
  const boxes: [Section, Topic[], ifNone?: string][] = [
    ["failing", [...incomplete, ...summary.failing], healthy],
    ["measured", summary.measured, "Nothing yet."],
    ["estimated", summary.estimated],
  ];
  return html`<div class="summary">${boxes.map(([section, topics, ifNone]) => {
    const lines = topics.map((topic) => html`<p><strong>${topic.title}:</strong> ${sentence(topic)}</p>`);
    return html`<section class="${section}"><h2>${SECTIONS[section]}</h2>${lines.length ? lines : html`<p>${ifNone}</p>`}</section>`;
  })}</div>${subject.leftOut.map((rows) => html`<p class="soft">${describeLeftOut(rows)}</p>`)}`;
}

function card(topic: Topic, assessment: Assessment, nextStep: NextStep): Html {
  const chart = topic.chart && CHARTS[topic.chart](assessment);
  const step = topic.set && nextStep(topic.set);
  return html`<section><h3>${topic.title}</h3><p>${sentence(topic)}</p>
${topic.price && html`<p>${prose(topic.price)}</p>`}${chart && figure(chart)}${topic.table && table(topic.table, topic.judgedRow)}${topic.notes?.map(soft)}
${step && html`${soft(`${step.purpose}:`)}<code class="command">${step.command}</code>`}</section>`;
}

/** A topic of the first screen is given again only if there is more to say of it. */
function details(section: Section, assessment: Assessment, nextStep: NextStep): Html | false {
  const shown = Object.values(assessment.summary).flat();
  const cards = assessment.outline[section]
    .filter((topic) => !shown.includes(topic) || topic.chart || topic.table || topic.notes?.length)
    .map((topic) => card(topic, assessment, nextStep));
  const title = `${SECTIONS[section]}${section === "changes" ? "" : ", in detail"}`;
  return cards.length > 0 && html`<h2>${title}</h2><div class="cards ${section}">${cards}</div>`;
}

/** One page that needs no network and runs no script. */
export async function renderReport(assessment: Assessment, nextStep: NextStep): Promise<string> {
  const { subject, now } = assessment;
  const isSimulated = subject.kind === "sample";
  const title = `Forerunner report${isSimulated ? " (simulated)" : ""}`;
  const basis = those(
    `As of ${when(now)}. A warm computes a result before users ask for it. A scan is an AI study of one project.`,
    isSimulated && "All of this month is made up.",
    subject.assignments.length > 0 && `With --set ${subject.assignments.join(" ")}.`,
  );
  const defaults =
    "This report is not of a deployment. It uses the default settings, except that scans and warming are on, every approved project is eligible, and up to 500 scans may start at once.";
  const page = await html`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>${title}</title>
<style>${raw(STYLE)}</style>
<header><h1>${title}</h1><p class="soft">${basis.join(" ")}</p></header>
${firstScreen(assessment)}
${(Object.keys(SECTIONS) as Section[]).map((section) => details(section, assessment, nextStep))}
${!isDeployed(subject) && soft(defaults)}
</html>`;
  return page.toString();
}
