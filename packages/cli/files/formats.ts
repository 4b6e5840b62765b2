// Rows from delimited text, JSON Lines and Parquet.
import { createReadStream } from "node:fs";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { CsvError, type Options, parse } from "csv-parse";
import { parse as parseAtOnce } from "csv-parse/sync";
import { asyncBufferFromFile, parquetMetadataAsync, parquetScan, parquetSchema } from "hyparquet";
import { compressors } from "hyparquet-compressors";
import { messageOf } from "../../runtime/errors.ts";
import { isObject, parseExactly } from "../../runtime/text.ts";
import { type Columns, locateColumns, type RawRow, requireColumns } from "./columns.ts";

/** A problem at a line of the file. */
export class LineError extends Error {
  override name = "LineError";
  readonly line: number;

  constructor(line: number, message: string) {
    super(message);
    this.line = line;
  }
}

export interface Source {
  path: string;
  columns: Columns;
  maxRows: number;
  onIgnored(header: string): void;
}

const BATCH_ROWS = 5000;

/** The format is told by how the file starts, since exports are named anything. */
export async function* readRawRows(source: Source): AsyncGenerator<RawRow[]> {
  const bytes = await buffer(createReadStream(source.path, { end: 256 * 1024 }));
  const magic = bytes.subarray(0, 4).toString("latin1");
  if (magic === "PAR1") return yield* parquetRows(source);
  if (magic.startsWith("PK\x03") || magic.startsWith("\x1f\x8b")) {
    throw new Error("this is a workbook or an archive. Unpack it, or save it as CSV");
  }
  const head = new TextDecoder("utf-8", { fatal: true }).decode(bytes, { stream: true });
  if (!head.trim()) throw new Error("the file is empty");
  if (/^\s*\[\s*[{\]]/.test(head))
    throw new Error("this is a JSON array. Give JSON Lines, one object a line: jq -c '.[]'");
  yield* head.trimStart().startsWith("{") ? jsonRows(source) : delimitedRows(source, head);
}

function textOf(path: string): Readable {
  return Readable.from(
    Readable.toWeb(createReadStream(path)).pipeThrough(new TextDecoderStream("utf-8", { fatal: true }) as never),
  );
}

async function* parquetRows({ path, columns, maxRows, onIgnored }: Source): AsyncGenerator<RawRow[]> {
  const file = await asyncBufferFromFile(path);
  const metadata = await parquetMetadataAsync(file);
  if (metadata.num_rows > maxRows) throw new Error(`it has ${metadata.num_rows} rows, and the limit is ${maxRows}`);
  const headers = parquetSchema(metadata).children.map(({ element }) => element.name);
  const located = requireColumns(headers, columns, onIgnored);
  const names = located.map(([, index]) => headers[index] ?? "");
  const scan = await parquetScan({ file, metadata, compressors, columns: names });
  for (const range of scan.ranges) {
    const values = await Promise.all(names.map((column) => scan.readColumn({ ...range, column })));
    for (let start = range.rowStart; start < range.rowEnd; start += BATCH_ROWS) {
      const rows: RawRow[] = [];
      for (let row = start; row < Math.min(start + BATCH_ROWS, range.rowEnd); row++) {
        const cells: RawRow["cells"] = {};
        for (const [index, [column]] of located.entries())
          cells[column] = values[index]?.[row - range.rowStart] ?? null;
        rows.push({ place: row + 1, cells });
      }
      yield rows;
    }
  }
}

async function* jsonRows({ path, columns, onIgnored }: Source): AsyncGenerator<RawRow[]> {
  const layouts = new Map<string, [string, number][]>();
  let rows: RawRow[] = [];
  let place = 0;
  for await (const line of createInterface({ input: textOf(path), crlfDelay: Infinity })) {
    place++;
    if (!line.trim()) continue;
    try {
      const object = /\d{16}/.test(line) ? parseExactly(line) : JSON.parse(line);
      if (!isObject(object)) throw new SyntaxError();
      const [keys, values] = [Object.keys(object), Object.values(object)];
      const located = layouts.get(keys.join("\0")) ?? requireColumns(keys, columns, onIgnored);
      layouts.set(keys.join("\0"), located);
      rows.push({ place, cells: Object.fromEntries(located.map(([column, index]) => [column, values[index]])) });
    } catch (error) {
      throw new LineError(
        place,
        error instanceof SyntaxError ? "is not a JSON object. JSON Lines has one a line" : messageOf(error),
      );
    }
    if (rows.length === BATCH_ROWS) {
      yield rows;
      rows = [];
    }
  }
  yield rows;
}

type Parsed = { record: string[]; info: { lines: number } };

const ESCAPES: Record<string, string> = {
  t: "\t",
  n: "\n",
  r: "\r",
  b: "\b",
  f: "\f",
  "0": "\0",
  "\\": "\\",
  "'": "'",
};

function dialect(delimiter: string): Options {
  return {
    delimiter,
    info: true,
    record_delimiter: ["\r\n", "\n", "\r"],
    relax_column_count: true,
    relax_quotes: true,
    ltrim: delimiter !== "\t",
    max_record_size: 2_000_000,
    // ClickHouse and psql write tab-separated text with backslash escapes; a spreadsheet quotes instead.
    ...(delimiter === "\t" && {
      cast: (cell, { quoting }) =>
        quoting ? cell : cell.replace(/\\([tnrbf0\\'])/g, (_, code) => ESCAPES[code] ?? code),
    }),
  };
}

/** The header is the row, and the separator the one, that shows the most of our columns. What is above is a title. */
function findHeader(head: string, columns: Columns): Parsed & { delimiter: string } {
  const rows = [",", "\t", ";", "|"].flatMap((delimiter) =>
    (parseAtOnce(head, { ...dialect(delimiter), to: 30, skip_records_with_error: true }) as unknown as Parsed[]).map(
      (row) => ({
        ...row,
        delimiter,
        known: locateColumns(row.record, columns).length,
      }),
    ),
  );
  const [best] = rows.sort(
    (a, b) => b.known - a.known || a.info.lines - b.info.lines || b.record.length - a.record.length,
  );
  if (!best) throw new Error("no header row could be read; look for a quote that is never closed");
  return best;
}

/** What psql and clickhouse-client print around the rows: a rule, a row count, a row of types. */
const RULE_OR_COUNT = /^(-+(\+-+)+|-{3,}|\(\d+ rows?\))$/;
const TYPE_NAME =
  /^(U?Int\d+|Float\d+|String|UUID|Bool|Date\w*|(Nullable|LowCardinality|DateTime(64)?|Enum\d+)\(.*\))$/;

async function* delimitedRows({ path, columns, onIgnored }: Source, head: string): AsyncGenerator<RawRow[]> {
  const header = findHeader(head, columns);
  const width = header.record.findLastIndex((name) => name.trim()) + 1;
  let rows: RawRow[] = [];
  let line = header.info.lines;
  try {
    const located = requireColumns(header.record, columns, onIgnored);
    const parser = parse({ ...dialect(header.delimiter), from_line: line + 1 });
    textOf(path)
      .on("error", (error) => parser.destroy(error))
      .pipe(parser);
    for await (const { record, info } of parser as AsyncIterable<Parsed>) {
      const place = line + 1;
      line = info.lines;
      if (record.every((cell) => !cell.trim()) || record.every((cell, index) => cell === header.record[index]))
        continue;
      if (record.length === 1 && RULE_OR_COUNT.test(record[0]?.trim() ?? "")) continue;
      if (place === header.info.lines + 1 && record.every((cell) => TYPE_NAME.test(cell))) continue;
      if (record.length < width || record.slice(width).some((cell) => cell.trim())) {
        throw new LineError(place, `has ${record.length} cells, but the header has ${width}`);
      }
      const cells: RawRow["cells"] = {};
      for (const [column, index] of located) cells[column] = record[index];
      if (rows.push({ place, cells }) === BATCH_ROWS) {
        yield rows;
        rows = [];
      }
    }
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    const unclosed = error.code === "CSV_QUOTE_NOT_CLOSED";
    throw new LineError(
      line + 1,
      unclosed
        ? "a quote opens here or below and is never closed"
        : "a row from here on is over 2 MB, or its quotes do not pair",
    );
  }
  yield rows;
}
