// The parts of the page. Every text that is put into them is escaped.

import { html, raw } from "hono/html";
import type { Table } from "../assessment/tables.ts";
import type { Chart } from "./chart.ts";

export type Html = ReturnType<typeof html>;

/** Our sentences mark commands and names with backticks, for the terminal. */
export function prose(text: string): Html {
  return html`${text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? html`<code>${part}</code>` : part))}`;
}

export const soft = (text: string): Html => html`<p class="soft">${prose(text)}</p>`;

/** The keys are drawn, since browsers print no backgrounds. */
export function figure({ svg, legend, caption }: Chart): Html {
  const keys = Object.entries(legend).map(
    ([label, color]) =>
      html`<span><svg viewBox="0 0 1 1"><rect width="1" height="1" rx=".2" fill="${color}"/></svg>${label}</span>`,
  );
  return html`<div class="legend">${keys}</div><figure>${raw(svg)}</figure>${caption && soft(caption)}`;
}

export function table([head, rows]: Table, judgedRow?: number): Html {
  const body = rows.map(
    (cells, index) =>
      html`<tr class="${index === judgedRow && "judged"}">${cells.map((cell) => html`<td>${cell.toLocaleString("en-US")}</td>`)}</tr>`,
  );
  return html`<div class="scroll"><table><tr>${head.map((name) => html`<th>${name}</th>`)}</tr>${body}</table></div>`;
}
