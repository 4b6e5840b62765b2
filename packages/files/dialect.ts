// Text that is separated by tabs or bars does not say who wrote it. A spreadsheet puts awkward cells in quotes, a
// database escapes them with backslashes, and other programs do neither. Two questions are therefore kept apart: where
// the rows are, which the lines' widths settle, and how a cell is escaped, which that cell and the header alone settle. So
// no odd cell changes how another row is read.

import { jsonOrUndefined } from "../runtime/json.ts";
import type { Header } from "./header.ts";
import type { Line } from "./text.ts";

export interface Dialect {
  /** If not, a quoted cell may hold separators and line breaks, as in CSV. */
  linePerRow: boolean;
  /** Gives a cell's text from the way that it is written. */
  decode(cell: string): string;
}

export const AS_CSV: Dialect = { linePerRow: false, decode: (cell) => cell };

/** ClickHouse and Postgres write this for a null. */
export const NULL_CELL = "\\N";

/** The rules and the count that psql prints around the rows, or the fence of a block that was copied from Markdown. */
export function isDecoration(line: string): boolean {
  return /^\s*([-+`]{3,}|\(\d+ rows?\))\s*$/.test(line);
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

function decoded(cell: string, header: Header): string {
  if (isQuoted(cell)) {
    const inner = cell.slice(1, -1);
    // Excel quotes a cell that holds a quote or a comma. It has no reason to quote "Sale", so those quotes are text.
    if (header.isQuoted || /[",]/.test(inner)) return inner.replaceAll('""', '"');
  }
  return header.separator === "\t" && !header.isQuoted && mayBeEscaped(cell) ? unescaped(cell) : cell;
}

/** A spreadsheet may pad a row with empty cells, or leave a row empty. */
function isWholeRow(line: string, { separator, names }: Header): boolean {
  const cells = line.split(separator);
  const isPadding = (cell: string): boolean => !cell.trim();
  return cells.length >= names.length
    ? cells.slice(names.length).every(isPadding)
    : cells.every(isPadding) || isDecoration(line);
}

/** Takes the lines under the header. */
export async function findDialect(batches: AsyncIterable<Line[]>, header: Header): Promise<Dialect> {
  let linePerRow = true;
  for await (const lines of batches) linePerRow &&= lines.every(({ text }) => isWholeRow(text, header));
  return linePerRow ? { linePerRow, decode: (cell) => decoded(cell, header) } : AS_CSV;
}
