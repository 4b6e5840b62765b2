import { text } from "node:stream/consumers";
import { messageOf } from "../runtime/errors.ts";
import { isObject, jsonOrUndefined, parseExactly } from "../runtime/json.ts";
import { cellsOf, type Located, type RawRow, requireColumns, takeTypes } from "./columns.ts";
import { atLine, bytesOf, decoded, linesOf, type Source } from "./source.ts";

const MAX_DOCUMENT_BYTES = 100_000_000;

/** The values of JSON Lines, or the rows of one document: an array, or ClickHouse's `meta` and `data`. */
async function* valuesOf(source: Source, head: string): AsyncGenerator<unknown[]> {
  if (/^\s*(\{\s*"meta":\s*\[\s*\{\s*"name"|\[\s*[{\]])/.test(head)) {
    const document = Object(parseExactly(decoded(await text(bytesOf({ ...source, maxBytes: MAX_DOCUMENT_BYTES })))));
    if (document.exception) throw new Error("the export ended with an error, so rows are missing");
    const meta: { name: string; type: string }[] = document.meta ?? [];
    if (meta.length) yield [meta.map(({ name }) => name), meta.map(({ type }) => type)];
    return yield document.data ?? document;
  }
  for await (const lines of linesOf(source))
    yield lines.map((line) => (line.trim() ? (jsonOrUndefined(decoded(line), parseExactly) ?? line) : undefined));
}

/** A row is an object, or an array under a first one of names. */
export async function* jsonRows(source: Source, head: string): AsyncGenerator<RawRow> {
  let [place, layout, located] = [0, "", [] as Located];
  let names: string[] | undefined;
  for await (const values of valuesOf(source, head)) {
    for (const value of values) {
      place++;
      if (value === undefined) continue;
      try {
        if (!Array.isArray(value) && !isObject(value))
          throw new Error("is not a JSON object. JSON Lines has one a line");
        const isHeader = Array.isArray(value) && !names;
        if (isHeader) names = value.map(String);
        const [keys = [], cells] = [Array.isArray(value) ? names : Object.keys(value), Object.values(value)];
        if (layout !== keys.join("\0") || !layout) [layout, located] = [keys.join("\0"), requireColumns(keys, source)];
        if (cells.length !== keys.length)
          throw new Error(`has ${cells.length} cells, but the header has ${keys.length}`);
        if (isHeader || (Array.isArray(value) && place === 2 && takeTypes(cells, located))) continue;
        yield [place, cellsOf(located, (index) => cells[index])];
      } catch (error) {
        throw atLine(place, messageOf(error));
      }
    }
  }
}
