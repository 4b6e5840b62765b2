// The parts of the page. Every text that is put into them is escaped.

import { html, raw } from "hono/html";
import { setCommand, type Verdict } from "../runtime/verdict.ts";
import type { Chart } from "./chart.ts";
import type { Table } from "./tables.ts";

export type Html = ReturnType<typeof html>;
export type Part = Html | false | null | undefined;

export const card = (title: string, ...parts: Part[]): Html => html`<section><h3>${title}</h3>${parts}</section>`;
export const soft = (text: string): Html => html`<p class="soft">${text}</p>`;

/** The keys are drawn, since browsers print no backgrounds. */
export function figure({ svg, legend }: Chart): Html {
  const keys = Object.entries(legend).map(
    ([label, color]) =>
      html`<span><svg viewBox="0 0 1 1"><rect width="1" height="1" rx=".2" fill="${color}"/></svg>${label}</span>`,
  );
  return html`<div class="legend">${keys}</div><figure>${raw(svg)}</figure>`;
}

/** `marks` gives a row's class, `now` or `advised`, which is also written after its name. */
export function table([head, rows]: Table, marks: (string | false)[] = []): Html {
  const body = rows.map(([name, ...cells], index) => {
    const mark = marks[index] || "";
    return html`<tr class="${mark}"><td>${name}${mark && ` (${mark})`}</td>${cells.map((cell) => html`<td>${cell.toLocaleString("en-US")}</td>`)}</tr>`;
  });
  return html`<div class="scroll"><table><tr>${head.map((name) => html`<th>${name}</th>`)}</tr>${body}</table></div>`;
}

export function headline(title: string, { basis, figures, advice }: Verdict): Html {
  const shown = figures.map(
    ({ label, value, detail }) => html`<div><dt>${label}</dt><dd><b>${value}</b>${detail}</dd></div>`,
  );
  const command = advice.set ? setCommand(advice.set) : advice.option;
  return html`<section class="headline"><h2>${title}</h2>${figures.length ? html`${soft(basis)}<dl>${shown}</dl>` : html`<p>${basis}</p>`}
<div class="advice"><h3>${advice.option ? "To find out" : "The change most worth making"}</h3>
<p>${advice.text}${advice.option && " Run the report again with:"}</p>${command && html`<code>${command}</code>`}</div></section>`;
}
