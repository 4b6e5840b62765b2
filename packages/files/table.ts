// What each format gives: a table's headers, and then its rows.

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
  /** Reads the file from its start, for the columns at these indexes of `headers`. */
  batches(wanted: number[]): AsyncGenerator<RawRow[]>;
}

export function atLine(line: number, message: string): Error {
  return Object.assign(new Error(message), { line });
}

export function wrongWidth(line: number, cells: number, headers: number, hint = ""): Error {
  return atLine(line, `has ${cells} cells, but the header has ${headers}${hint}`);
}

const CLICKHOUSE_TYPE =
  /^(U?Int|B?Float|Decimal|(Fixed)?String|UUID|Bool|Date(Time)?|Time|IPv|Enum|Nullable|LowCardinality|Array|Map|Tuple|Nested|JSON|Dynamic|Variant|\w*AggregateFunction)\d*(\(.*\))?$/s;

/** ClickHouse's formats `…WithNamesAndTypes` put such a row under the header. */
export function isRowOfTypes(row: unknown): row is string[] {
  return Array.isArray(row) && row.every((cell) => typeof cell === "string" && CLICKHOUSE_TYPE.test(cell));
}
