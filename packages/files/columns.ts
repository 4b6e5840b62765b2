/** The columns that a kind of file has. */
export interface Columns {
  /** Each column's accepted names, the preferred one first. */
  names: Record<string, string[]>;
  required: string[];
}

/** A row's values by column. A column that the file lacks is absent. */
export interface RawRow {
  /** The line, or in Parquet the row. */
  place: number;
  cells: Record<string, unknown>;
}

/** Letter case, spaces and punctuation make no difference to a name. */
function plain(name: string): string {
  return name.toLowerCase().replace(/[^\p{L}\p{N}]/gu, "");
}

/** Where each known column is among `headers`. Throws if a name stands twice. */
export function locateColumns(headers: string[], { names }: Columns): [column: string, index: number][] {
  const present = headers.map(plain);
  return Object.entries(names).flatMap(([column, accepted]): [string, number][] => {
    const name = accepted.map(plain).find((candidate) => present.includes(candidate));
    if (name === undefined) return [];
    if (present.indexOf(name) !== present.lastIndexOf(name)) throw new Error(`the column ${accepted[0]} stands twice`);
    return [[column, present.indexOf(name)]];
  });
}

/** As `locateColumns`, but a required column must be there. `onIgnored` hears of each header that is not used. */
export function requireColumns(
  headers: string[],
  columns: Columns,
  onIgnored: (header: string) => void,
): [string, number][] {
  const located = locateColumns(headers, columns);
  const missing = columns.required.find((column) => !located.some(([found]) => found === column));
  if (missing) {
    throw new Error(
      `there is no column "${columns.names[missing]?.[0]}" among: ${headers.join(", ").slice(0, 300) || "(none)"}`,
    );
  }
  for (const [index, header] of headers.entries())
    if (header.trim() && !located.some(([, used]) => used === index)) onIgnored(header);
  return located;
}
