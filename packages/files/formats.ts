import { createReadStream } from "node:fs";
import { buffer } from "node:stream/consumers";
import type { RawRow } from "./columns.ts";
import { delimitedRows } from "./delimited.ts";
import { jsonRows } from "./json-lines.ts";
import { parquetRows } from "./parquet.ts";
import type { Source } from "./source.ts";
import { textOf } from "./source.ts";

/** The format is told by how the file starts, since exports are named anything. */
export async function* readRawRows(file: Source): AsyncGenerator<RawRow[]> {
  const magic = (await buffer(createReadStream(file.path, { end: 3 }))).toString("latin1");
  if (magic === "PAR1") return yield* parquetRows(file);
  if (magic.startsWith("PK\x03")) throw new Error("this is a workbook or an archive. Unpack it, or save it as CSV");
  const source = { ...file, gzipped: magic.startsWith("\x1f\x8b") };
  let head = "";
  for await (const text of textOf(source)) {
    head += text;
    if (head.length > 256 * 1024) break;
  }
  if (!head.trim()) throw new Error("the file is empty");
  if (/^\s*\[\s*[{\]]/.test(head))
    throw new Error("this is a JSON array. Give JSON Lines, one object a line: jq -c '.[]'");
  yield* head.trimStart().startsWith("{") ? jsonRows(source) : delimitedRows(source, head);
}
