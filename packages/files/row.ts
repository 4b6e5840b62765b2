// A row's cells by the names of our columns.

import { messageOf } from "../runtime/errors.ts";
import { jsonOrUndefined, parseExactly } from "../runtime/json.ts";
import type { Columns, Location } from "./columns.ts";
import { refuseNonNumbers } from "./non-numbers.ts";
import type { RawRow, Table } from "./table.ts";
import { type DateOrder, parseTime } from "./times.ts";

export interface Row {
  place: number;
  /** Whether the file has this column. */
  has(column: string): boolean;
  /** Whether this row is a JSON object without the column's key, though other rows have it. */
  omits(column: string): boolean;
  /** A cell through `as`, whose error gets the column's name and the line. An absent cell is empty. */
  read<Value>(column: string, as: (value: unknown) => Value): Value;
  /** A cell as epoch milliseconds. */
  time(column: string): number;
}

function fieldOf(value: unknown, key: string): unknown {
  const object = typeof value === "string" ? jsonOrUndefined(value, parseExactly) : value;
  // Otherwise a NaN in any field would have the row counted as one without this field.
  if (object === undefined && typeof value === "string" && value.startsWith("{")) refuseNonNumbers(value, 1);
  return Object(object)[key] ?? null;
}

/** The zone that a ClickHouse type names, unless it is UTC. The column's values do not repeat it. */
function zoneOf(type = ""): string | undefined {
  return /DateTime.*?'(?!Etc\/UTC)([\w/+-]+)/.exec(type)?.[1];
}

/** Gives a function that puts names to a raw row's cells, which stand in the order of `located`. */
export function rowNamer(
  { types }: Table,
  { names }: Columns,
  located: Map<string, Location>,
): (raw: RawRow, order: DateOrder | undefined) => Row {
  const columns = new Map(
    [...located].map(([column, { index, path }], position) => [
      column,
      { position, path, zone: zoneOf(types?.[index]) },
    ]),
  );
  // One object serves for each row in turn, since a file may have millions.
  let cells: unknown[] = [];
  let dateOrder: DateOrder | undefined;

  function cell(column: string): unknown {
    const found = columns.get(column);
    if (!found) return undefined;
    const value = found.path.reduce(fieldOf, cells[found.position]);
    const lacksZone = found.zone && typeof value === "string" && /:[\d.]+$/.test(value);
    return lacksZone ? `${value} ${found.zone}` : value;
  }
  const asTime = (value: unknown): number => parseTime(value, dateOrder);

  const row: Row = {
    place: 0,
    has: (column) => columns.has(column),
    omits: (column) => columns.has(column) && cell(column) === undefined,
    read(column, as) {
      try {
        return as(cell(column));
      } catch (error) {
        throw Object.assign(Object(error), { line: row.place, message: `${names[column]?.[0]}: ${messageOf(error)}` });
      }
    },
    time: (column) => row.read(column, asTime),
  };
  return (raw, order) => {
    row.place = raw.place;
    cells = raw.cells;
    dateOrder = order;
    return row;
  };
}
