import { createInterface } from "node:readline";
import { messageOf } from "../runtime/errors.ts";
import { isObject, parseExactly } from "../runtime/json.ts";
import { type RawRow, requireColumns } from "./columns.ts";
import { BATCH_ROWS, LineError, type Source, textOf } from "./source.ts";

export async function* jsonRows(source: Source): AsyncGenerator<RawRow[]> {
  const { columns, onIgnored } = source;
  const layouts = new Map<string, [string, number][]>();
  let rows: RawRow[] = [];
  let place = 0;
  for await (const line of createInterface({ input: textOf(source), crlfDelay: Infinity })) {
    place++;
    if (!line.trim()) continue;
    try {
      const object = /\d{16}/.test(line) ? parseExactly(line) : JSON.parse(line);
      if (!isObject(object)) throw new SyntaxError();
      const [keys, values] = [Object.keys(object), Object.values(object)];
      const located = layouts.get(keys.join("\0")) ?? requireColumns(keys, columns, onIgnored);
      layouts.set(keys.join("\0"), located);
      rows.push({ place, cells: Object.fromEntries(located.map(([column, index]) => [column, values[index]])) });
    } catch (error) {
      throw new LineError(
        place,
        error instanceof SyntaxError ? "is not a JSON object. JSON Lines has one a line" : messageOf(error),
      );
    }
    if (rows.length === BATCH_ROWS) {
      yield rows;
      rows = [];
    }
  }
  yield rows;
}
