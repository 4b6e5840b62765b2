// The parts of the page. Every text that is put into them is escaped.

import { html, raw } from "hono/html";
import type { Chart } from "./chart.ts";
import type { Table } from "./tables.ts";

export type Html = ReturnType<typeof html>;
export type Part = Html | false | null | undefined;

export const card = (title: string, ...parts: Part[]): Html => html`<section><h3>${title}</h3>${parts}</section>`;

/** Our own sentences, which mark names with backticks for the terminal. A text that holds a user's goes in as it is. */
export function prose(text: string): Html {
  return html`${text.split("`").map((part, index) => (index % 2 ? html`<code>${part}</code>` : part))}`;
}

export const soft = (text: string): Html => html`<p class="soft">${prose(text)}</p>`;

/** The keys are drawn, since browsers print no backgrounds. */
export function figure({ svg, legend }: Chart): Html {
  const keys = Object.entries(legend).map(
    ([label, color]) =>
      html`<span><svg viewBox="0 0 1 1"><rect width="1" height="1" rx=".2" fill="${color}"/></svg>${label}</span>`,
  );
  return html`<div class="legend">${keys}</div><figure>${raw(svg)}</figure>`;
}

/** A row or a point to be picked out: that of the settings that are judged, or of those that are advised. */
export interface Mark {
  kind: "judged" | "advised";
  label: string;
}

export const ADVISED: Mark = { kind: "advised", label: "advised" };

export function table([head, rows]: Table, marks: (Mark | undefined)[] = []): Html {
  const body = rows.map(([name, ...cells], index) => {
    const mark = marks[index];
    return html`<tr class="${mark?.kind}"><td>${name}${mark && ` (${mark.label})`}</td>${cells.map((cell) => html`<td>${cell.toLocaleString("en-US")}</td>`)}</tr>`;
  });
  return html`<div class="scroll"><table><tr>${head.map((name) => html`<th>${name}</th>`)}</tr>${body}</table></div>`;
}
