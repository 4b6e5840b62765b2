// Opening a file as one kind of table. Any problem is an `InputError` that names the file, the line and the column.

import { createReadStream } from "node:fs";
import { buffer } from "node:stream/consumers";
import { counted } from "../presentation/words.ts";
import { InputError, messageOf } from "../runtime/errors.ts";
import { checkSize, UNDECODED } from "../runtime/text-files.ts";
import { type Columns, candidatesFor, locateColumns } from "./columns.ts";
import { openDelimited } from "./delimited.ts";
import { isJson, openJson } from "./json.ts";
import { openParquet } from "./parquet.ts";
import { type Row, rowNamer } from "./row.ts";
import { atLine, type Limits, type RawRow, type Table } from "./table.ts";
import { headOf } from "./text.ts";
import { AmbiguousDate, type DateOrder, orderShownBy } from "./times.ts";

export interface FileKind<Item> extends Columns, Limits {
  convert(row: Row): Item;
  /** Why the file lacks other rows, if this one shows that. */
  whyPartial?(row: Row): string | undefined;
}

export interface OpenedFile<Item> {
  path: string;
  /** Whether the file has this column. */
  has(column: string): boolean;
  /** The headers of the columns that are not read. */
  ignored: string[];
  /** The columns that the file has under several of their accepted names. The first header is the one that is read. */
  doubled: { column: string; headers: string[] }[];
  /** How many rows of the last read had text that could not be decoded, in a column that is read. */
  undecodedRows: number;
  /** Why its rows are not all that there are, if what has been read of it shows that. */
  partial?: string;
  /** Reads the file from its start. */
  batches(): AsyncGenerator<Item[]>;
}

export function fileError(path: string, error: unknown): InputError {
  const { code, line } = Object(error);
  const cause = /^Z_/.test(code) ? "the gzip file is damaged or cut short" : messageOf(error);
  return new InputError(`${path}${line ? `, line ${line}` : ""}: ${cause}`);
}

/** The format is told by how the file starts, since exports are named anything. */
async function openTable(path: string, kind: Columns & Limits): Promise<Table> {
  checkSize(path, kind.maxBytes);
  const magic = (await buffer(createReadStream(path, { end: 3 }))).toString("latin1");
  if (magic === "PAR1") return openParquet(path, kind);
  if (magic.startsWith("PK\x03") || magic === "\xd0\xcf\x11\xe0")
    throw new Error("this is a workbook or an archive. Unpack it, or save it as CSV");
  const file = { path, gzipped: magic.startsWith("\x1f\x8b"), maxRows: kind.maxRows, maxBytes: kind.maxBytes };
  const head = await headOf(file);
  if (!head.trim()) throw new Error("the file is empty");
  const [, preamble] = /^((?:\s*(?:```|\/\/|#).*\r?\n)+)/.exec(head) ?? [];
  if (preamble && isJson(head.slice(preamble.length)))
    throw atLine(1, "is a comment or a Markdown fence, which JSON does not allow. Remove it");
  return isJson(head) ? openJson(file, head, kind) : openDelimited(file, head, kind);
}

/** One 30/12/2026 anywhere in a file settles how to read its 01/02/2026. */
async function findDateOrder(batches: AsyncIterable<RawRow[]>): Promise<DateOrder | undefined> {
  for await (const rows of batches) {
    const order = rows.flatMap(({ cells }) => cells.map(orderShownBy)).find(Boolean);
    if (order) return order;
  }
}

function hasUndecoded({ cells }: RawRow): boolean {
  return cells.some((cell) => typeof cell === "string" && cell.includes(UNDECODED));
}

function readAs<Item>(path: string, table: Table, kind: FileKind<Item>): OpenedFile<Item> {
  const { headers } = table;
  const located = locateColumns(headers, kind);
  const wanted = [...located.values()].map(({ index }) => index);
  const named = rowNamer(table, kind, located);
  let order: DateOrder | undefined;

  async function convert(rows: RawRow[]): Promise<Item[]> {
    try {
      return rows.map((raw) => {
        const row = named(raw, order);
        file.partial ??= kind.whyPartial?.(row);
        return kind.convert(row);
      });
    } catch (error) {
      if (!(error instanceof AmbiguousDate)) throw error;
      order = await findDateOrder(table.batches(wanted));
      if (!order) throw error;
      return convert(rows);
    }
  }

  const file: OpenedFile<Item> = {
    path,
    undecodedRows: 0,
    partial: table.partial,
    has: (column) => located.has(column),
    ignored: headers.filter((header, index) => header.trim() && !wanted.includes(index)),
    doubled: Object.entries(kind.names)
      .map(([column, accepted]) => ({
        column,
        headers: candidatesFor(accepted, headers).map(({ index }) => headers[index]?.trim() ?? ""),
      }))
      .filter((one) => one.headers.length > 1),
    async *batches() {
      let count = 0;
      file.undecodedRows = 0;
      try {
        for await (const rows of table.batches(wanted)) {
          count += rows.length;
          if (count > kind.maxRows) throw new Error(`it has more than the limit of ${counted(kind.maxRows, "row")}`);
          file.undecodedRows += rows.filter(hasUndecoded).length;
          if (rows.length) yield await convert(rows);
        }
      } catch (error) {
        throw fileError(path, error);
      }
    },
  };
  return file;
}

/** Refuses a file that is too large, lacks a column or starts with a bad row, in a fraction of the time of reading it. */
export async function openFile<Item>(path: string, kind: FileKind<Item>): Promise<OpenedFile<Item>> {
  let file: OpenedFile<Item>;
  try {
    file = readAs(path, await openTable(path, kind), kind);
  } catch (error) {
    throw fileError(path, error);
  }
  for await (const _ of file.batches()) break;
  return file;
}
