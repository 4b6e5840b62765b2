// Finding the columns that we need among a file's headers.

/** The columns that a kind of file has. */
export interface Columns {
  /** Each column's accepted names, the preferred one first. `a.b` may also be the field `b` in the column `a`. */
  names: Record<string, string[]>;
  required: string[];
  /** What to do about a required column that is missing. */
  hints?: Record<string, string>;
  /** Columns that are known to be tuples, which take several cells in ClickHouse's CSV. */
  tuples?: string[];
}

export interface Location {
  /** Among the headers. */
  index: number;
  /** The fields to follow inside that cell. */
  path: string[];
}

/** Ways to compare names, the strictest first. So `timestamp` is found beside `_timestamp`, and `Team ID` is `team_id`. */
const SPELLINGS: ((name: string) => string)[] = [
  (name) => name.trim(),
  (name) => name.trim().toLowerCase(),
  (name) => name.toLowerCase().replace(/[^\p{L}\p{N}]/gu, ""),
];

function indexesOf(name: string, headers: string[]): number[] {
  for (const spell of SPELLINGS) {
    const found = headers.flatMap((header, index) => (spell(header) === spell(name) ? index : []));
    if (found.length) return found;
  }
  return [];
}

/** Every place that a column with these accepted names could be, the preferred one first. */
export function candidatesFor(accepted: string[], headers: string[]): Location[] {
  return accepted.flatMap((whole) => {
    const ways = [[whole], whole.split(".")];
    const [name, ...path] = ways.find(([first = ""]) => indexesOf(first, headers).length) ?? [];
    if (name === undefined) return [];
    const [index = 0, ...others] = indexesOf(name, headers);
    if (others.length) throw new Error(`the column ${name} appears twice. Remove or rename one`);
    return { index, path };
  });
}

function isAmong(accepted: string[], headers: string[]): boolean {
  return accepted.some((whole) => [whole, whole.split(".")[0] ?? ""].some((name) => indexesOf(name, headers).length));
}

export function countKnown(headers: string[], { names }: Columns): number {
  return Object.values(names).filter((accepted) => isAmong(accepted, headers)).length;
}

export function hasRequired(headers: string[], { names, required }: Columns): boolean {
  return required.every((column) => isAmong(names[column] ?? [], headers));
}

/** Where each column is that the file has. Throws if it lacks a required one. */
export function locateColumns(headers: string[], { names, required, hints }: Columns): Map<string, Location> {
  const located = new Map<string, Location>();
  for (const [column, accepted] of Object.entries(names)) {
    const [location] = candidatesFor(accepted, headers);
    if (location) located.set(column, location);
    else if (required.includes(column)) {
      const lack = `there is no column "${accepted[0]}" among: ${headers.join(", ").slice(0, 300)}`;
      throw new Error(hints?.[column] ? `${lack}. ${hints[column]}` : lack);
    }
  }
  return located;
}
