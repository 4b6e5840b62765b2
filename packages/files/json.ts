// JSON Lines, or one JSON document. A row is an object, or an array under a first one of names.

import { text } from "node:stream/consumers";
import { messageOf } from "../runtime/errors.ts";
import { isObject, jsonOrUndefined, parseExactly } from "../runtime/json.ts";
import { type Columns, hasRequired } from "./columns.ts";
import { whyPartial } from "./envelope.ts";
import { refuseFailedExport } from "./failed-export.ts";
import { refuseNonNumbers } from "./non-numbers.ts";
import { atLine, isRepeatedHeader, isRowOfTypes, type Table, wrongWidth } from "./table.ts";
import { LINE_BREAK, type Line, linesOf, type TextFile, textOf } from "./text.ts";

const MAX_DOCUMENT_BYTES = 100_000_000;

/** An array of objects, or ClickHouse's `{"meta": …, "data": …}`. */
const DOCUMENT = /^\s*(\{\s*"meta":\s*\[\s*\{\s*"name"|\[\s*[{\]])/;
/** The first line of an object that is spread over several. */
const OPENS_OBJECT = /^\s*\{(.*[{[])?\s*$/;

interface Entry {
  place: number;
  value: unknown;
}

export function isJson(head: string): boolean {
  return /^\s*(\{|\[\s*["{\]])/.test(head);
}

function entryOf({ place, text }: Line): Entry {
  // Where files were joined, a line may start with a byte-order mark, which `trim` drops.
  const value = jsonOrUndefined(text.trim(), parseExactly);
  if (value === undefined) refuseNonNumbers(text, place);
  return { place, value };
}

async function* entriesOfLines(file: TextFile): AsyncGenerator<Entry[]> {
  for await (const lines of linesOf(file)) yield lines.map(entryOf);
}

function numbered(values: unknown[]): Entry[] {
  return values.map((value, index) => ({ place: index + 1, value }));
}

interface JsonDocument {
  entries: Entry[];
  partial?: string;
}

/** Rows that stand in an object, under any rows of names and types. */
function enveloped(envelope: Record<string, unknown>, rows: unknown[], ...header: unknown[][]): JsonDocument {
  const above = header.map((value, index) => ({ place: -index, value }));
  return { entries: [...above, ...numbered(rows)], partial: whyPartial(envelope, rows.length) };
}

/** ClickHouse's `meta`, and the `columns` of pandas' `split`, come first, as a row of names and one of types. */
function readObject(document: Record<string, unknown>, wanted: Columns): JsonDocument {
  const { meta, columns, data, exception } = document;
  if (Array.isArray(meta)) {
    if (exception) {
      refuseFailedExport(String(exception));
      throw new Error("the export ended with an error, so rows are missing. Export it again");
    }
    const [names, types] = [meta.map((column) => Object(column).name), meta.map((column) => Object(column).type)];
    return enveloped(document, Array.isArray(data) ? data : [], names, types);
  }
  if (Array.isArray(columns) && Array.isArray(data)) return enveloped(document, data, columns);

  const values = Object.values(document);
  if (values.length && values.every((value) => isObject(value) && Object.keys(value).every((key) => /^\d+$/.test(key))))
    throw new Error('it holds an object for each column, as pandas writes by default. Save it with orient="records"');
  const lists = values.filter((value) => Array.isArray(value) && value.every(isObject)) as unknown[][];
  const holdsRows = lists.length === 1 && !hasRequired(Object.keys(document), wanted);
  return holdsRows ? enveloped(document, lists[0] as unknown[]) : { entries: numbered([document]) };
}

async function readDocument(file: TextFile, columns: Columns): Promise<JsonDocument> {
  const json = await text(textOf({ ...file, maxBytes: Math.min(file.maxBytes, MAX_DOCUMENT_BYTES) }));
  let document: unknown;
  try {
    document = parseExactly(json);
  } catch (error) {
    refuseNonNumbers(json, 1);
    throw new Error(
      `it is not one JSON document (${messageOf(error)}), nor JSON Lines, which has one whole object on each line`,
    );
  }
  return Array.isArray(document) ? { entries: numbered(document) } : readObject(Object(document), columns);
}

/** A file that is one line is the same either way, unless that line holds the rows. */
async function isDocument(file: TextFile, head: string): Promise<boolean> {
  if (DOCUMENT.test(head) || OPENS_OBJECT.test(head.trimStart().split(LINE_BREAK, 1)[0] ?? "")) return true;
  let count = 0;
  for await (const lines of linesOf(file)) {
    count += lines.length;
    if (count > 1) return false;
  }
  return head.trimStart().startsWith("{");
}

export async function openJson(file: TextFile, head: string, columns: Columns): Promise<Table> {
  const document = (await isDocument(file, head)) ? await readDocument(file, columns) : undefined;
  const entries = (): Iterable<Entry[]> | AsyncIterable<Entry[]> =>
    document ? [document.entries] : entriesOfLines(file);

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

  function isHeader({ place, value }: Entry): boolean {
    if (headerPlaces.includes(place)) return true;
    // As in text, the first cell settles it for nearly every row.
    const mayRepeat = Array.isArray(value) && (headers.includes(value[0]) || value[0] === types?.[0]);
    return mayRepeat && isRepeatedHeader({ place, cells: value }, headers, types);
  }

  function cellsOf({ place, value }: Entry, wanted: number[]): unknown[] {
    if (!Array.isArray(value)) return wanted.map((index) => Object(value)[headers[index] ?? ""]);
    if (value.length !== headers.length) throw wrongWidth(place, value.length, headers.length);
    return wanted.map((index) => value[index]);
  }

  return {
    headers,
    types,
    partial: document?.partial,
    async *batches(wanted) {
      for await (const batch of entries()) {
        const rows = batch.filter((entry) => !isHeader(entry));
        yield rows.map((entry) => ({ place: entry.place, cells: cellsOf(entry, wanted) }));
      }
    },
  };
}
