// Where the rows of a CSV or TSV file start, and what separates their cells.

import type { Options } from "csv-parse";
import { parse } from "csv-parse/sync";
import { type Columns, countKnown, hasRequired } from "./columns.ts";
import { isRowOfTypes } from "./table.ts";
import { LINE_BREAK } from "./text.ts";

/** A header of one name has no separator, and gets the first of these. Each line of such a file is then a row. */
const SEPARATORS = ["\t", ",", ";", "|"];
const MAX_TITLE_LINES = 30;

export interface Header {
  names: string[];
  types: string[] | undefined;
  separator: string;
  /** Whether its first name stands in quotes, as when PowerShell or R has quoted every cell. */
  isQuoted: boolean;
  /** The line on which it starts, and that on which the rows do. */
  line: number;
  firstRow: number;
}

export function csvOptions(separator: string): Options {
  return {
    delimiter: separator,
    record_delimiter: ["\r\n", "\n", "\r"],
    ltrim: separator !== "\t",
    relax_column_count: true,
    relax_quotes: true,
  };
}

/** The lines that a row takes: more than one if a cell holds a line break. */
export function linesIn(cells: string[]): number {
  return cells.reduce((lines, cell) => (LINE_BREAK.test(cell) ? lines + cell.split(LINE_BREAK).length - 1 : lines), 1);
}

function headerAt(lines: string[], index: number, separator: string): Header {
  const text = lines.slice(index).join("\n");
  const [names = [], next] = parse(text, { ...csvOptions(separator), to: 2, skip_records_with_error: true });
  const types = isRowOfTypes(next) ? next : undefined;
  const firstRow = index + 1 + linesIn(names) + (types ? linesIn(types) : 0);
  return { names, types, separator, isQuoted: text.startsWith('"'), line: index + 1, firstRow };
}

/**
 * The header is the first line that has the columns that we need, and what is above it is a title. If none has them, it
 * is the line that comes nearest, so that the error can say what is missing.
 */
export function findHeader(head: string, columns: Columns): Header {
  const lines = head.split(LINE_BREAK, MAX_TITLE_LINES);
  const mostKnownFirst = (a: Header, b: Header): number => countKnown(b.names, columns) - countKnown(a.names, columns);
  const nearest: Header[] = [];
  for (const [index, line] of lines.entries()) {
    if (!line.trim()) continue;
    const readings = SEPARATORS.map((separator) => headerAt(lines, index, separator));
    const header = readings.sort((a, b) => mostKnownFirst(a, b) || b.names.length - a.names.length)[0] as Header;
    if (hasRequired(header.names, columns) && !header.names.join().includes("\0")) return header;
    nearest.push(header);
  }

  const [best] = nearest.sort(mostKnownFirst);
  if (!best) throw new Error(`it has no header in its first ${MAX_TITLE_LINES} lines`);
  if (best.names.join().includes("\0"))
    throw new Error("it is not UTF-8 text, and has no byte-order mark to say what it is. Save it as UTF-8 CSV");
  return best;
}
