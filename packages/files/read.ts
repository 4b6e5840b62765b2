import { stat } from "node:fs/promises";
import { InputError, messageOf } from "../runtime/errors.ts";
import { counted } from "../runtime/words.ts";
import type { RawRow } from "./columns.ts";
import { openRows } from "./formats.ts";
import type { Source } from "./source.ts";
import { AmbiguousDate, type DateOrder, orderShownBy, parseTime } from "./times.ts";

export interface Row {
  place: number;
  cells: RawRow[1];
  /** A cell through `as`, whose complaint gets the column's name. */
  read<Value>(column: string, as: (value: unknown) => Value): Value;
  /** A cell as epoch milliseconds. */
  time(column: string): number;
}

export interface FileKind<Item> extends Omit<Source, "path"> {
  /** Say which columns were not used: for a file in which a misspelt one would otherwise pass unseen. */
  reportIgnored?: boolean;
  convert(row: Row): Item;
}

export async function checkSize(path: string, maxBytes: number): Promise<void> {
  const found = await stat(path);
  if (!found.isFile()) throw new Error("this is not a file");
  if (found.size > maxBytes)
    throw new Error(`it has ${counted(found.size, "byte")}, and the limit is ${counted(maxBytes, "byte")}`);
}

/** A problem in reading `path`, as an error for the user. */
export function fileError(path: string, error: unknown): InputError {
  const { code, line } = Object(error);
  const cause =
    code === "ENOENT" ? "there is no such file" : /^Z_/.test(code) ? "the gzip file is damaged or cut short" : "";
  return new InputError(`${path}${line ? `, line ${line}` : ""}: ${cause || messageOf(error)}`);
}

/** Refuses a file whose first row is wrong, or that has a line past the limit, in a fraction of a read's time. */
export async function checkFile(path: string, kind: FileKind<unknown>): Promise<void> {
  for await (const _ of readFileAs(path, kind)) break;
  await openRows({ ...kind, path }, true).catch((error) => Promise.reject(fileError(path, error)));
}

/** A file's rows as items. Any problem is an `InputError` that names the file, the line and the column. */
export async function* readFileAs<Item>(
  path: string,
  kind: FileKind<Item>,
  listener?: Record<"progress" | "note", (text: string) => void>,
): AsyncGenerator<Item> {
  const ignored = new Set<string>();
  const source: Source = { ...kind, path, onIgnored: (header) => ignored.add(header) };
  let [rows, order] = [0, undefined as DateOrder | undefined];
  const row: Row = {
    place: 0,
    cells: {},
    read(name, as) {
      try {
        return as(row.cells[name]);
      } catch (error) {
        throw Object.assign(Object(error), {
          line: row.place,
          message: `${kind.names[name]?.[0]}: ${messageOf(error)}`,
        });
      }
    },
    time: (name) => row.read(name, (value) => parseTime(value, order)),
  };
  try {
    await checkSize(path, kind.maxBytes);
    for await ([row.place, row.cells] of await openRows(source)) {
      if (++rows > kind.maxRows) throw new Error(`it has more than the limit of ${counted(kind.maxRows, "row")}`);
      if (rows % 5000 === 0) listener?.progress(`Reading ${path}: ${counted(rows, "row")}`);
      try {
        yield kind.convert(row);
      } catch (error) {
        if (!(error instanceof AmbiguousDate)) throw error;
        order = await findDateOrder(source);
        yield kind.convert(row);
      }
    }
  } catch (error) {
    throw fileError(path, error);
  }
  if (kind.reportIgnored && ignored.size)
    listener?.note(`${path}: ignored the unknown columns ${[...ignored].join(", ")}`);
}

/** One 30/12/2026 anywhere in a file settles how to read its 01/02/2026. */
async function findDateOrder(source: Source): Promise<DateOrder | undefined> {
  for await (const [, cells] of await openRows(source)) {
    const order = Object.values(cells).map(orderShownBy).find(Boolean);
    if (order) return order;
  }
}
