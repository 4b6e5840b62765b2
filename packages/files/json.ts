// JSON Lines, or one JSON document. A row is an object, or an array under a first one of names.

import { text } from "node:stream/consumers";
import { messageOf } from "../runtime/errors.ts";
import { isObject, jsonOrUndefined, parseExactly } from "../runtime/json.ts";
import { atLine, isRowOfTypes, type Table, wrongWidth } from "./table.ts";
import { linesOf, type TextFile, textOf } from "./text.ts";

const MAX_DOCUMENT_BYTES = 100_000_000;

/** An array of objects, or ClickHouse's `{"meta": …, "data": …}`. */
const DOCUMENT = /^\s*(\{\s*"meta":\s*\[\s*\{\s*"name"|\[\s*[{\]])/;

interface Entry {
  place: number;
  value: unknown;
}

export function isJson(head: string): boolean {
  return /^\s*(\{|\[\s*["{\]])/.test(head);
}

async function* entriesOfLines(file: TextFile): AsyncGenerator<Entry[]> {
  for await (const lines of linesOf(file))
    yield lines.map(({ place, text }) => ({ place, value: jsonOrUndefined(text, parseExactly) }));
}

/** ClickHouse's `meta` comes first, as a row of names and a row of types. */
async function entriesOfDocument(file: TextFile): Promise<Entry[]> {
  const json = await text(textOf({ ...file, maxBytes: Math.min(file.maxBytes, MAX_DOCUMENT_BYTES) }));
  let document: { meta?: { name: string; type: string }[]; data?: unknown[]; exception?: string } | unknown[];
  try {
    document = Object(parseExactly(json));
  } catch (error) {
    throw new Error(`it is not JSON: ${messageOf(error)}`);
  }
  const numbered = (values: unknown[]): Entry[] => values.map((value, index) => ({ place: index + 1, value }));
  if (Array.isArray(document)) return numbered(document);
  const { meta = [], data = [], exception } = document;
  if (exception) throw new Error("the export ended with an error, so rows are missing. Export it again");
  return [
    { place: -1, value: meta.map(({ name }) => name) },
    { place: 0, value: meta.map(({ type }) => type) },
    ...numbered(data),
  ];
}

export async function openJson(file: TextFile, head: string): Promise<Table> {
  const document = DOCUMENT.test(head) ? await entriesOfDocument(file) : undefined;
  const entries = (): Iterable<Entry[]> | AsyncIterable<Entry[]> => (document ? [document] : entriesOfLines(file));

  // Some exporters leave a null's key out, so it takes every row to know the columns.
  const keys = new Set<string>();
  const firstTwo: Entry[] = [];
  for await (const batch of entries()) {
    for (const { place, value } of batch) {
      if (firstTwo.length < 2) firstTwo.push({ place, value });
      if (isObject(value)) for (const key in value) keys.add(key);
      else if (!Array.isArray(value) || !Array.isArray(firstTwo[0]?.value))
        throw atLine(place, "is not a JSON object. JSON Lines has one whole object on each line");
    }
  }

  const [first, second] = firstTwo;
  const names = Array.isArray(first?.value) ? first.value.map(String) : undefined;
  const types = names && isRowOfTypes(second?.value) ? second.value : undefined;
  const headers = names ?? [...keys];
  const headerPlaces = [names && first?.place, types && second?.place];

  function cellsOf({ place, value }: Entry, wanted: number[]): unknown[] {
    if (!Array.isArray(value)) return wanted.map((index) => Object(value)[headers[index] ?? ""]);
    if (value.length !== headers.length) throw wrongWidth(place, value.length, headers.length);
    return wanted.map((index) => value[index]);
  }

  return {
    headers,
    types,
    async *batches(wanted) {
      for await (const batch of entries()) {
        const rows = batch.filter(({ place }) => !headerPlaces.includes(place));
        yield rows.map((entry) => ({ place: entry.place, cells: cellsOf(entry, wanted) }));
      }
    },
  };
}
