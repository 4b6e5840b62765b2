// What each format gives: a table's headers, and then its rows.

import { counted } from "../presentation/words.ts";

export interface Limits {
  maxRows: number;
  /** Of the file once it is unpacked. */
  maxBytes: number;
}

export interface RawRow {
  /** Its line, or its number in a format without lines. */
  place: number;
  /** The cells that were asked for, in that order. One is undefined only where a JSON object lacks its key. */
  cells: unknown[];
}

export interface Table {
  headers: string[];
  /** ClickHouse's name for each column's type, in the formats that have a row of them. */
  types?: string[];
  /** Why the rows that are read are not all that there are, if the file shows that. */
  partial?: string;
  /** Reads the file from its start, for the columns at these indexes of `headers`. */
  batches(wanted: number[]): AsyncGenerator<RawRow[]>;
}

export function atLine(line: number, message: string): Error {
  return Object.assign(new Error(message), { line });
}

export function wrongWidth(line: number, cells: number, headers: number, hint = ""): Error {
  return atLine(line, `has ${counted(cells, "cell")}, but the header has ${headers}${hint}`);
}

/**
 * Exports that were joined repeat their header, and its row of types. Those are skipped. A header whose columns are in
 * another order is refused, since the cells under it would be read into the wrong columns.
 */
export function isRepeatedHeader({ place, cells }: RawRow, headers: string[], types?: string[]): boolean {
  if (types?.every((type, index) => cells[index] === type)) return true;
  const names = headers.map((header) => header.trim()).filter(Boolean);
  const found = cells.map((cell) => String(cell).trim()).filter(Boolean);
  if (found.length !== names.length || !names.every((name) => found.includes(name))) return false;
  if (names.every((name, index) => found[index] === name)) return true;
  throw atLine(place, "is the header of a second export, whose columns are in another order. Give both the same order");
}

const CLICKHOUSE_TYPE =
  /^(U?Int|B?Float|Decimal|(Fixed)?String|UUID|Bool|Date(Time)?|Time|IPv|Enum|Nullable|LowCardinality|Array|Map|Tuple|Nested|JSON|Dynamic|Variant|\w*AggregateFunction)\d*(\(.*\))?$/s;

/** ClickHouse's formats `…WithNamesAndTypes` put such a row under the header. */
export function isRowOfTypes(row: unknown): row is string[] {
  return Array.isArray(row) && row.every((cell) => typeof cell === "string" && CLICKHOUSE_TYPE.test(cell));
}
