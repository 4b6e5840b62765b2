// A file's bytes. Text is split with a character for each byte, so that only the cells that we use need be UTF-8.

import { createReadStream } from "node:fs";
import { pipeline } from "node:stream";
import { createGunzip } from "node:zlib";
import { counted } from "../runtime/words.ts";
import type { Columns } from "./columns.ts";

export const MAX_LINE_BYTES = 16_000_000;

export function atLine(line: number, message: string): Error {
  return Object.assign(new Error(message), { line });
}

export interface Source extends Columns {
  path: string;
  maxRows: number;
  maxBytes: number;
  gzipped?: boolean;
}

/** The limit on the size holds for the unpacked bytes. */
export async function* bytesOf({ path, gzipped, maxBytes }: Source): AsyncGenerator<string> {
  const file = createReadStream(path);
  let bytes = 0;
  for await (const chunk of gzipped ? pipeline(file, createGunzip(), () => {}) : file) {
    yield chunk.toString("latin1", !bytes && chunk.toString("hex", 0, 3) === "efbbbf" ? 3 : 0);
    bytes += chunk.length;
    if (bytes > maxBytes) throw new Error(`unpacked, it is over the limit of ${counted(maxBytes, "byte")}`);
  }
}

export async function* linesOf(source: Source): AsyncGenerator<string[]> {
  let [rest, line] = ["", 1];
  for await (const chunk of bytesOf(source)) {
    const lines = (rest.slice(-1) + chunk).split(/\r?\n|\r(?!$)/);
    lines[0] = rest.slice(0, -1) + lines[0];
    if (lines[0].length > MAX_LINE_BYTES) throw atLine(line, `is over the limit of ${counted(MAX_LINE_BYTES, "byte")}`);
    rest = lines.pop() ?? "";
    line += lines.length;
    yield lines;
  }
  yield [rest];
}

/** What is not UTF-8 becomes half a surrogate pair, which `asText` refuses. A U+FFFD that is written stays. */
export function decoded(bytes: string): string {
  const marked = (part: string): string => Buffer.from(part, "latin1").toString().replaceAll("\ufffd", "\udfff");
  return /[\x80-\xff]/.test(bytes) ? bytes.split("\xef\xbf\xbd").map(marked).join("\ufffd") : bytes;
}
