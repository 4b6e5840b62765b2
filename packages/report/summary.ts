// The report's first screen, and the figures that open each of its halves.

import { html } from "hono/html";
import type { Assessment } from "../assessment/assess.ts";
import { describeIncomplete } from "../assessment/incomplete.ts";
import type { Figure, Verdict } from "../assessment/verdict.ts";
import type { Advice } from "../presentation/advice.ts";
import { describeLeftOut } from "../presentation/left-out.ts";
import { type Html, type Part, prose, soft } from "./markup.ts";

/** Gives the command that follows a piece of advice, if there is one, and the words that lead up to it. */
export type NextStep = (advice: Advice) => { purpose: string; command: string } | undefined;

function shown({ label, value, detail, caveats = [] }: Figure): Html {
  const doubts = caveats.map((caveat) => html`<p class="caveat">${prose(caveat)}</p>`);
  return html`<div><dt>${label}</dt><dd><b>${value}</b>${prose(detail)}${doubts}</dd></div>`;
}

function advised(title: string, advice: Advice, nextStep: NextStep): Html {
  const step = nextStep(advice);
  return html`<div class="advice"><h3>${title}</h3><p>${prose(advice.text)}</p>
${step && html`${soft(`${step.purpose}:`)}<code class="command">${step.command}</code>`}</div>`;
}

export function firstScreen(assessment: Assessment, nextStep: NextStep): Html {
  const { subject, order, change } = assessment;
  const leading = order.flatMap((half) => assessment[half].verdict.leading);
  const incomplete = subject.incomplete?.map((file) => html`<p class="incomplete">${describeIncomplete(file)}</p>`);
  return html`${incomplete}<section class="summary"><dl>${leading.map(shown)}</dl>
${subject.leftOut.map((rows) => html`<p class="caveat">${describeLeftOut(rows)}</p>`)}
${advised("The change most worth making", change, nextStep)}</section>`;
}

/** `change` is on the first screen, and is not said again. */
export function opening({ basis, figures, advice, also }: Verdict, change: Advice, nextStep: NextStep): Part {
  const rest = [advice, also].filter((one) => one !== undefined).filter((one) => one !== change);
  return html`<section class="opening">${soft(basis)}${figures.length > 0 && html`<dl>${figures.map(shown)}</dl>`}
${rest.map((one) => advised(one.kind ? "Also worth doing" : "Advice", one, nextStep))}</section>`;
}
