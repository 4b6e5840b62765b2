// CSV, TSV, and the tables that psql prints.

import { CsvError, parse } from "csv-parse";
import { counted } from "../presentation/words.ts";
import { type Columns, hasRequired, locateColumns } from "./columns.ts";
import { AS_CSV, type Dialect, findDialect, isDecoration, NULL_CELL } from "./dialect.ts";
import { csvOptions, findHeader, type Header, linesIn } from "./header.ts";
import { type Layout, STRAY_QUOTE, swallowsRows } from "./stray-quote.ts";
import { atLine, isRepeatedHeader, type RawRow, type Table, wrongWidth } from "./table.ts";
import { LINE_BREAK, type Line, linesOf, MAX_LINE_LENGTH, type TextFile, textOf } from "./text.ts";

/** All the cells of a row, as they are written. */
interface WrittenRow extends RawRow {
  cells: string[];
}

const UNCLOSED_QUOTE = "a quote is never closed, or the row is over 16 MB";

/** Commas and semicolons mean CSV, whose quotes have one meaning. */
const isCsv = ({ separator }: Header): boolean => separator === "," || separator === ";";

async function* linesUnder(file: TextFile, header: Header): AsyncGenerator<Line[]> {
  for await (const lines of linesOf(file)) yield lines.filter(({ place }) => place >= header.firstRow);
}

async function* rowsByLine(file: TextFile, header: Header): AsyncGenerator<WrittenRow[]> {
  for await (const lines of linesUnder(file, header))
    yield lines.map(({ place, text }) => ({ place, cells: text.split(header.separator) }));
}

function layoutOf({ names, separator }: Header, columns: Columns): Layout {
  const located = locateColumns(names, columns);
  return {
    separator,
    // A spreadsheet may pad the header, like any row, with empty cells.
    width: names.findLastIndex((name) => name.trim()) + 1,
    required: columns.required.flatMap((column) => located.get(column)?.index ?? []),
  };
}

async function* rowsByQuotes(file: TextFile, header: Header, layout: Layout): AsyncGenerator<WrittenRow[]> {
  const rows: WrittenRow[] = [];
  let place = header.firstRow;
  const parser = parse({
    ...csvOptions(header.separator),
    from_line: header.firstRow,
    max_record_size: MAX_LINE_LENGTH,
    on_record(cells: string[]) {
      const lines = linesIn(cells);
      if (lines > 1 && swallowsRows(cells, layout)) throw atLine(place, STRAY_QUOTE);
      rows.push({ place, cells });
      place += lines;
      return null;
    },
  });
  // Each write's callback gets its error, which the stream would otherwise also throw.
  parser.on("error", () => {});
  async function parsed(write: (done: (error?: Error | null) => void) => void): Promise<WrittenRow[]> {
    const error = await new Promise(write);
    if (error) throw error instanceof CsvError ? atLine(place, UNCLOSED_QUOTE) : error;
    return rows.splice(0);
  }
  for await (const text of textOf(file)) yield await parsed((done) => parser.write(text, done));
  yield await parsed((done) => parser.end(done));
}

/** Gives a test for a row that is empty, a repeat of the header, or what psql prints around the rows. */
function noRowTest({ names, types }: Header, { decode }: Dialect): (row: WrittenRow) => boolean {
  const startsOfHeader = new Set([...names, types?.[0]].map((name) => name?.trim()));
  return ({ place, cells }) => {
    if (cells.length === 1 && isDecoration(cells[0] ?? "")) return true;
    if (cells.every((cell) => /^\s*("")?$/.test(cell))) return true;
    // The first cell settles it for nearly every row. A second export may bring its byte-order mark, which `trim` drops.
    const first = decode((cells[0] ?? "").trim());
    if (!startsOfHeader.has(first)) return false;
    return isRepeatedHeader({ place, cells: [first, ...cells.slice(1).map(decode)] }, names, types);
  };
}

function whyOtherWidth(cells: string[], header: Header, columns: Columns): string {
  if (hasRequired(cells, columns)) return ". It looks like the header of a second export. Give both the same columns";
  if (!isCsv(header) || cells.length < header.names.length) return "";
  if (cells.some((cell) => cell.includes('\\"')))
    return `. Its quotes are escaped with backslashes, where CSV doubles them. Export it with doubled quotes (in Spark, the option escape='"'), or as JSON Lines`;
  return header.separator === "," ? ". If a column is a ClickHouse tuple, export TSVWithNames" : "";
}

/** Gives a function that checks a row's width, and picks the wanted cells from it. */
function cellPicker(header: Header, columns: Columns, wanted: number[]): (row: WrittenRow) => string[] {
  const { tuples = [] } = columns;
  const { width } = layoutOf(header, columns);
  // In ClickHouse's CSV a tuple takes a cell for each element, which moves the columns after it to the right. We can
  // tell by how much unless a wanted column stands among the tuples.
  const isTuple = header.types?.map((type) => type.startsWith("Tuple")) ?? header.names.map((n) => tuples.includes(n));
  const firstTuple = isTuple.indexOf(true);
  const lastTuple = isTuple.lastIndexOf(true);
  const canShift = firstTuple >= 0 && wanted.every((index) => index < firstTuple || index > lastTuple);

  return ({ place, cells }) => {
    const shift = canShift ? cells.length - width : 0;
    if (cells.length < width || cells.slice(width + shift).some((cell) => cell.trim()))
      throw wrongWidth(place, cells.length, width, whyOtherWidth(cells, header, columns));
    return wanted.map((index) => cells[index > lastTuple ? index + shift : index] ?? "");
  };
}

/** What stands above the header is passed over as a title, but it may be an earlier export with other names, or none. */
function whyPartial(head: string, header: Header, { separator, width }: Layout): string | undefined {
  const isFull = (line: string): boolean => line.split(separator).filter((cell) => cell.trim()).length >= width;
  const above = width > 1 ? head.split(LINE_BREAK, header.line - 1).filter(isFull).length : 0;
  if (!above) return undefined;
  return `its header is on line ${header.line}, so ${counted(above, "line")} above it with as many cells went unread. Move any rows under the header`;
}

export async function openDelimited(file: TextFile, head: string, columns: Columns): Promise<Table> {
  const header = findHeader(head, columns);
  const layout = layoutOf(header, columns);
  if (swallowsRows(header.names, layout)) throw atLine(header.line, STRAY_QUOTE);
  let dialect = AS_CSV;
  // Either way every line is seen now, so that one past the limit is refused before any work is done.
  if (isCsv(header)) for await (const _ of linesOf(file));
  else dialect = await findDialect(linesUnder(file, header), header);
  const { linePerRow, decode } = dialect;
  const isNoRow = noRowTest(header, dialect);

  return {
    headers: header.names,
    types: header.types,
    partial: whyPartial(head, header, layout),
    async *batches(wanted) {
      const pick = cellPicker(header, columns, wanted);
      const cellsOf = (row: WrittenRow): unknown[] =>
        pick(row).map((cell) => (cell === NULL_CELL ? null : decode(cell)));
      for await (const rows of linePerRow ? rowsByLine(file, header) : rowsByQuotes(file, header, layout))
        yield rows.filter((row) => !isNoRow(row)).map((row) => ({ place: row.place, cells: cellsOf(row) }));
    },
  };
}
