import { pipeline } from "node:stream";
import { CsvError, type Options, parse } from "csv-parse";
import { parse as parseAtOnce } from "csv-parse/sync";
import { cellsOf, locateColumns, type RawRow, requireColumns, takeTypes } from "./columns.ts";
import { findDialect, unescaped } from "./dialect.ts";
import { atLine, bytesOf, decoded, MAX_LINE_BYTES, type Source } from "./source.ts";

const LENIENT = { relax_column_count: true, relax_quotes: true, record_delimiter: ["\r\n", "\n", "\r"] };
const FIRST = { to: 1, skip_records_with_error: true };
const options = (delimiter: string): Options => ({ ...LENIENT, delimiter, ltrim: delimiter !== "\t" });

/** The header is the row, and the separator the one, that shows the most of our columns. What is above is a title. */
function findHeader(head: string, source: Source): { names: string[]; line: number; by: string } {
  const lines = decoded(head).split(/\r\n?|\n/, 30);
  const rows = lines.flatMap((_, index) =>
    [",", "\t", ";", "|"].flatMap((by) => {
      const [names] = parseAtOnce(lines.slice(index).join("\n"), { ...options(by), ...FIRST });
      return names ? { names, line: index + 1, by, known: locateColumns(names, source).length } : [];
    }),
  );
  const [best] = rows.sort((a, b) => b.known - a.known || a.line - b.line || b.names.length - a.names.length);
  if (!best || best.names.join().includes("\0")) throw new Error("it has no UTF-8 header. Save it as UTF-8 CSV");
  return best;
}

/** What psql prints around the rows. */
const RULE_OR_COUNT = /^(-+(\+-+)+|-{3,}|\(\d+ rows?\))$/;

export async function* delimitedRows(source: Source, head: string): AsyncGenerator<RawRow> {
  const { names, line: start, by } = findHeader(head, source);
  const top = start + names.join().split("\n").length - 1;
  const located = requireColumns(names, source);
  const width = names.findLastIndex((name) => name.trim()) + 1;
  const dialect = /[,;]/.test(by) ? "quoted" : await findDialect(source, by, start);
  const quote = dialect === "quoted" && '"';
  const parser = parse({ ...options(by), quote, from_line: top + 1, max_record_size: MAX_LINE_BYTES });
  const unwritten = (cell = ""): unknown =>
    cell === "\\N" ? null : decoded(dialect === "escaped" ? unescaped(cell) : cell);
  let [line, tuples] = [top + 1, names.map((name) => Boolean(source.tuples?.includes(name)))];
  try {
    for await (const record of pipeline(bytesOf(source), parser, () => {}) as AsyncIterable<string[]>) {
      const place = line;
      line += record.reduce((lines, cell) => lines + (cell.match(/\r\n?|\n/g)?.length ?? 0), 1);
      if (record.every((cell) => !cell.trim()) || record.every((cell, index) => cell === names[index])) continue;
      if (record.length === 1 && RULE_OR_COUNT.test(record[0]?.trim() ?? "")) continue;
      if (place === top + 1 && takeTypes(record, located)) {
        tuples = record.map((type) => type.startsWith("Tuple"));
        continue;
      }
      // The tuples' extra cells move what follows them. What stands between two of them cannot be found.
      const [first, last] = [tuples.indexOf(true), tuples.lastIndexOf(true)];
      const extra = first < 0 || located.some(([, at]) => at >= first && at <= last) ? 0 : record.length - width;
      if (record.length < width || record.slice(width + extra).some((cell) => cell.trim())) {
        const hint = record.length > width && by === "," ? ". If a column is a tuple, export TSVWithNames" : "";
        throw atLine(place, `has ${record.length} cells, but the header has ${width}${hint}`);
      }
      yield [place, cellsOf(located, (index) => unwritten(record[index > last ? index + extra : index]))];
    }
  } catch (error) {
    throw error instanceof CsvError ? atLine(line, "a quote is never closed, or the row is over 16 MB") : error;
  }
}
