import { createReadStream } from "node:fs";
import { buffer } from "node:stream/consumers";
import type { RawRow } from "./columns.ts";
import { delimitedRows } from "./delimited.ts";
import { jsonRows } from "./json-lines.ts";
import { parquetRows } from "./parquet.ts";
import type { Source } from "./source.ts";

/** The format is told by how the file starts, since exports are named anything. */
export async function* readRawRows(source: Source): AsyncGenerator<RawRow[]> {
  const bytes = await buffer(createReadStream(source.path, { end: 256 * 1024 }));
  const magic = bytes.subarray(0, 4).toString("latin1");
  if (magic === "PAR1") return yield* parquetRows(source);
  if (magic.startsWith("PK\x03") || magic.startsWith("\x1f\x8b")) {
    throw new Error("this is a workbook or an archive. Unpack it, or save it as CSV");
  }
  const head = new TextDecoder("utf-8", { fatal: true }).decode(bytes, { stream: true });
  if (!head.trim()) throw new Error("the file is empty");
  if (/^\s*\[\s*[{\]]/.test(head))
    throw new Error("this is a JSON array. Give JSON Lines, one object a line: jq -c '.[]'");
  yield* head.trimStart().startsWith("{") ? jsonRows(source) : delimitedRows(source, head);
}
