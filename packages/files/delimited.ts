import { CsvError, type Options, parse } from "csv-parse";
import { parse as parseAtOnce } from "csv-parse/sync";
import { type Columns, locateColumns, type RawRow, requireColumns } from "./columns.ts";
import { BATCH_ROWS, LineError, type Source, textOf } from "./source.ts";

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

export async function* delimitedRows(source: Source, head: string): AsyncGenerator<RawRow[]> {
  const { columns, onIgnored } = source;
  const header = findHeader(head, columns);
  const width = header.record.findLastIndex((name) => name.trim()) + 1;
  let rows: RawRow[] = [];
  let line = header.info.lines;
  try {
    const located = requireColumns(header.record, columns, onIgnored);
    const parser = parse({ ...dialect(header.delimiter), from_line: line + 1 });
    textOf(source)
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
