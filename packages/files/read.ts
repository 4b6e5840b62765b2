import { stat } from "node:fs/promises";
import { InputError, messageOf } from "../runtime/errors.ts";
import { counted } from "../runtime/words.ts";
import type { Columns, RawRow } from "./columns.ts";
import { readRawRows } from "./formats.ts";
import { LineError, type Source } from "./source.ts";
import { AmbiguousDate, type DateOrder, orderShownBy, parseTime } from "./times.ts";

export interface Row {
  place: number;
  cells: RawRow["cells"];
  /** A cell through `as`, whose complaint gets the column's name. */
  read<Value>(column: string, as: (value: unknown) => Value): Value;
  /** A cell as epoch milliseconds. */
  time(column: string): number;
}

export interface FileKind<Item> extends Columns {
  maxRows: number;
  maxBytes: number;
  /** Say which columns were not used: for a file in which a misspelt one would otherwise pass unseen. */
  reportIgnored?: boolean;
  convert(row: Row): Item;
}

export interface Listener {
  progress(text: string): void;
  note(text: string): void;
}

/** Refuses what is not a readable file within `maxBytes`. */
export async function checkFile(path: string, maxBytes: number): Promise<void> {
  const found = await stat(path).catch((error) => {
    throw new InputError(`${path}: ${error.code === "ENOENT" ? "there is no such file" : messageOf(error)}`);
  });
  if (!found.isFile()) throw new InputError(`${path}: this is not a file`);
  if (found.size > maxBytes)
    throw new InputError(
      `${path}: it has ${counted(found.size, "byte")}, and the limit is ${counted(maxBytes, "byte")}`,
    );
}

/** A problem in reading `path`, as an error for the user. */
export function fileError(path: string, error: unknown): InputError {
  if (Object(error).code === "ERR_ENCODING_INVALID_ENCODED_DATA")
    return new InputError(`${path}: it is not UTF-8 text. Save it as UTF-8.`);
  if (/^Z_/.test(Object(error).code))
    return new InputError(`${path}: the gzip file is damaged or cut short (${messageOf(error)})`);
  return new InputError(`${path}${error instanceof LineError ? `, line ${error.line}` : ""}: ${messageOf(error)}`);
}

/** A file's rows as items, in batches. Any problem is an `InputError` that names the file, the line and the column. */
export async function* readFileAs<Item>(
  path: string,
  kind: FileKind<Item>,
  listener?: Listener,
): AsyncGenerator<Item[]> {
  await checkFile(path, kind.maxBytes);
  const ignored = new Set<string>();
  const source: Source = {
    path,
    columns: kind,
    maxRows: kind.maxRows,
    maxBytes: kind.maxBytes,
    onIgnored: (header) => ignored.add(header),
  };
  let order: DateOrder | undefined;
  let column = "";
  const row: Row = {
    place: 0,
    cells: {},
    read(name, as) {
      column = name;
      return as(row.cells[name]);
    },
    time: (name) => row.read(name, (value) => parseTime(value, order)),
  };
  const convert = (raw: RawRow): Item => kind.convert(Object.assign(row, raw));

  let rows = 0;
  try {
    for await (const batch of readRawRows(source)) {
      rows += batch.length;
      if (rows > kind.maxRows) throw new Error(`it has more than the limit of ${counted(kind.maxRows, "row")}`);
      let items: Item[];
      try {
        items = batch.map(convert);
      } catch (first) {
        if (first instanceof AmbiguousDate) order = await findDateOrder(source);
        try {
          items = batch.map(convert);
        } catch (error) {
          throw new LineError(row.place, `${kind.names[column]?.[0]}: ${messageOf(error)}`);
        }
      }
      listener?.progress(`Reading ${path}: ${counted(rows, "row")}`);
      yield items;
    }
  } catch (error) {
    throw fileError(path, error);
  }
  if (kind.reportIgnored && ignored.size)
    listener?.note(`${path}: ignored the unknown columns ${[...ignored].join(", ")}`);
}

/** One 30/12/2026 anywhere in a file settles how to read its 01/02/2026. */
async function findDateOrder(source: Source): Promise<DateOrder | undefined> {
  for await (const batch of readRawRows(source)) {
    const order = batch.flatMap(({ cells }) => Object.values(cells).map(orderShownBy)).find(Boolean);
    if (order) return order;
  }
}

/** A file's items one by one. */
export async function* eachItem<Item>(path: string, kind: FileKind<Item>, listener?: Listener): AsyncGenerator<Item> {
  for await (const batch of readFileAs(path, kind, listener)) yield* batch;
}
