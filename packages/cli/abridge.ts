// Queries, shortened for a table's column.

import { parseExactly } from "../runtime/json.ts";

const WIDTH = 80;
/** What is shown before the place where two queries first differ, so that the differing value has its key. */
const CONTEXT = 20;

function commonStart(a: string, b: string): number {
  let length = 0;
  while (length < a.length && a[length] === b[length]) length++;
  return length;
}

/** The start of a text, and a stretch around each place where it first differs from another. */
function excerpt(text: string, others: string[]): string {
  const partings = others.filter((other) => other !== text).map((other) => commonStart(text, other));
  const stretches: [from: number, to: number][] = [[0, partings.some((at) => at >= WIDTH) ? 2 * CONTEXT : WIDTH - 1]];
  for (const at of partings.sort((a, b) => a - b)) {
    const last = stretches.at(-1) as [number, number];
    if (at - CONTEXT <= last[1]) last[1] = Math.max(last[1], at + CONTEXT);
    else stretches.push([at - CONTEXT, at + CONTEXT]);
  }
  const isWhole = (stretches.at(-1)?.[1] ?? 0) >= text.length;
  return stretches.map(([from, to]) => text.slice(from, to).toWellFormed()).join("…") + (isWhole ? "" : "…");
}

/** A dashboard's queries often begin alike. Those that differ are cut so that they can still be told apart. */
export function abridged(queries: string[]): string[] {
  const texts = queries.map((query) => JSON.stringify(parseExactly(query)));
  return texts.map((text) => (text.length > WIDTH ? excerpt(text, texts) : text));
}
