// Text that is separated by tabs or bars does not say who wrote it. A spreadsheet puts awkward cells in quotes, a
// database escapes them with backslashes, and other programs do neither. Two questions are therefore kept apart: where
// the rows are, which the lines' widths settle, and how the cells are spelt. A wrong guess at the second loses no row.

import { jsonOrUndefined } from "../runtime/json.ts";
import type { Header } from "./header.ts";
import type { Line } from "./text.ts";

export interface Dialect {
  /** If not, a quoted cell may hold separators and line breaks, as in CSV. */
  linePerRow: boolean;
  /** Gives a cell's text from the way that it is written. */
  unspell(cell: string): string;
}

export const AS_CSV: Dialect = { linePerRow: false, unspell: (cell) => cell };

/** ClickHouse and Postgres write a null so. */
export const NULL_CELL = "\\N";

/** The rules and the count that psql prints around the rows. */
export function isDecoration(line: string): boolean {
  return /^\s*([-+]{3,}|\(\d+ rows?\))\s*$/.test(line);
}

const ESCAPES: Record<string, string> = { t: "\t", n: "\n", r: "\r", b: "\b", f: "\f", v: "\v", 0: "\0" };

function unescaped(cell: string): string {
  return cell.replace(/\\(.)/gs, (_, code) => ESCAPES[code] ?? code);
}

/** It has no backslash that escapes nothing, and is not JSON that unescaping would break. */
function mayBeEscaped(cell: string): boolean {
  if (cell === NULL_CELL || !cell.includes("\\")) return true;
  if (cell.replace(/\\[\\'tnrbfv0]/g, "").includes("\\")) return false;
  const isJson = (text: string): boolean => text.startsWith("{") && jsonOrUndefined(text) !== undefined;
  return !isJson(cell) || isJson(unescaped(cell));
}

/** It stands in quotes, and each quote inside is doubled. */
function isQuoted(cell: string): boolean {
  return /^".*"$/s.test(cell) && !cell.slice(1, -1).replaceAll('""', "").includes('"');
}

function unquoted(cell: string): string {
  return isQuoted(cell) ? cell.slice(1, -1).replaceAll('""', '"') : cell;
}

/** Takes the lines under the header. */
export async function findDialect(batches: AsyncIterable<Line[]>, header: Header): Promise<Dialect> {
  let allFullWidth = true;
  let allQuotesInPlace = true;
  let hasReasonToQuote = header.isQuoted;
  let allMayBeEscaped = header.separator === "\t";

  for await (const lines of batches) {
    for (const { text } of lines) {
      const cells = text.split(header.separator);
      allFullWidth &&= cells.length === header.names.length || isDecoration(text);
      allMayBeEscaped &&= cells.every(mayBeEscaped);
      const withQuotes = cells.filter((cell) => cell.includes('"'));
      allQuotesInPlace &&= withQuotes.every(isQuoted);
      // Excel quotes a cell that holds a quote or a comma. It has no reason to quote "Sale", so those quotes are text.
      hasReasonToQuote ||= withQuotes.some((cell) => /[",]/.test(cell.slice(1, -1)));
    }
  }

  if (!allFullWidth) return AS_CSV;
  if (allQuotesInPlace && hasReasonToQuote) return { linePerRow: true, unspell: unquoted };
  return { linePerRow: true, unspell: allMayBeEscaped ? unescaped : (cell) => cell };
}
