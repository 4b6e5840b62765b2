import { createReadStream } from "node:fs";
import { buffer } from "node:stream/consumers";
import type { RawRow } from "./columns.ts";
import { delimitedRows } from "./delimited.ts";
import { jsonRows } from "./json.ts";
import { parquetRows } from "./parquet.ts";
import { bytesOf, linesOf, type Source } from "./source.ts";

/** The format is told by how the file starts, since exports are named anything. `measure` checks every line's size. */
export async function openRows(file: Source, measure = false): Promise<AsyncGenerator<RawRow>> {
  const magic = (await buffer(createReadStream(file.path, { end: 3 }))).toString("latin1");
  if (magic === "PAR1") return parquetRows(file);
  if (magic.startsWith("PK\x03")) throw new Error("this is a workbook or an archive. Unpack it, or save it as CSV");
  const source = { ...file, gzipped: magic.startsWith("\x1f\x8b") };
  if (measure) for await (const _ of linesOf(source));
  let head = "";
  for await (const chunk of bytesOf(source)) {
    head += chunk;
    if (head.length > 256 * 1024) break;
  }
  if (!head.trim()) throw new Error("the file is empty");
  return (/^\s*(\{|\[\s*["{\]])/.test(head) ? jsonRows : delimitedRows)(source, head);
}
