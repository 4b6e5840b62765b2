import { jsonOrUndefined, parseExactly } from "../runtime/json.ts";

/** The columns that a kind of file has. */
export interface Columns {
  /** Each column's accepted names, the preferred one first. `a.b` may also be the field `b` in the column `a`. */
  names: Record<string, string[]>;
  required: string[];
  /** Columns that are known to be tuples, which take several cells in ClickHouse's CSV. */
  tuples?: string[];
  onIgnored?(header: string): void;
}

/** A row's line (or number, in a format without lines) and its values. A column that the file lacks is absent. */
export type RawRow = [place: number, cells: Record<string, unknown>];
export type Located = [column: string, index: number, path: string[], zone?: string][];

/** Letter case, spaces and punctuation make no difference to a name. */
const plain = (name: string): string => name.toLowerCase().replace(/[^\p{L}\p{N}]/gu, "");

export function locateColumns(headers: string[], { names }: Columns): Located {
  const present = headers.map(plain);
  return Object.entries(names).flatMap(([column, accepted]): Located => {
    const ways = accepted.flatMap((name) => [[name], name.split(".")]);
    const [name = "", ...path] = ways.find(([first = ""]) => present.includes(plain(first))) ?? [];
    const index = present.indexOf(plain(name));
    if (name && index !== present.lastIndexOf(plain(name))) throw new Error(`the column ${name} stands twice`);
    return name ? [[column, index, path]] : [];
  });
}

export function requireColumns(headers: string[], columns: Columns): Located {
  const located = locateColumns(headers, columns);
  const missing = columns.required.find((column) => !located.some(([found]) => found === column));
  if (missing)
    throw new Error(`there is no column "${columns.names[missing]?.[0]}" among: ${headers.join(", ").slice(0, 300)}`);
  for (const [index, header] of headers.entries())
    if (header.trim() && !located.some(([, used]) => used === index)) columns.onIgnored?.(header);
  return located;
}

const field = (value: unknown, key: string): unknown =>
  Object(typeof value === "string" ? jsonOrUndefined(value, parseExactly) : value)[key];

export function cellsOf(located: Located, valueAt: (index: number) => unknown): RawRow[1] {
  const cells: RawRow[1] = {};
  for (const [column, index, path, zone] of located) {
    const value = path.reduce(field, valueAt(index)) ?? null;
    cells[column] = zone && typeof value === "string" && /:[\d.]+$/.test(value) ? `${value} ${zone}` : value;
  }
  return cells;
}

const TYPE =
  /^(U?Int|B?Float|Decimal|(Fixed)?String|UUID|Bool|Date(Time)?|Time|IPv|Enum|Nullable|LowCardinality|Array|Map|Tuple|Nested|JSON|Dynamic|Variant|\w*AggregateFunction)\d*(\(.*\))?$/s;

/** Whether this is ClickHouse's row of types. If so, notes their time zones, which the values do not repeat. */
export function takeTypes(row: unknown[], located: Located): boolean {
  if (!row.every((cell) => typeof cell === "string" && TYPE.test(cell))) return false;
  for (const column of located) column[3] = /DateTime.*?'(?!Etc\/UTC)([\w/+-]+)/.exec(`${row[column[1]]}`)?.[1];
  return true;
}
