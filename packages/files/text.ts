// A file as text, piece by piece.

import { createReadStream } from "node:fs";
import { pipeline } from "node:stream";
import { createGunzip } from "node:zlib";
import { DecodeStream } from "encoding-sniffer";
import { counted } from "../presentation/words.ts";
import { ENCODING } from "../runtime/text-files.ts";
import { refuseFailedExport } from "./failed-export.ts";
import { atLine, type Limits } from "./table.ts";

export const MAX_LINE_LENGTH = 16_000_000;
export const LINE_BREAK = /\r\n?|\n/;
const HEAD_LENGTH = 256 * 1024;

export interface TextFile extends Limits {
  path: string;
  gzipped: boolean;
}

async function* bytesOf({ path, gzipped, maxBytes }: TextFile): AsyncGenerator<Buffer> {
  const file = createReadStream(path);
  let bytes = 0;
  for await (const chunk of gzipped ? pipeline(file, createGunzip(), () => {}) : file) {
    bytes += chunk.length;
    if (bytes > maxBytes) throw new Error(`unpacked, it is over the limit of ${counted(maxBytes, "byte")}`);
    yield chunk;
  }
}

/** Each piece waits for the next, so that an error at the file's end is found before it is taken for a bad row. */
export async function* textOf(file: TextFile): AsyncGenerator<string> {
  let [before, last] = ["", ""];
  // A failure on the way is thrown at this loop, so the pipeline's callback has nothing to do.
  for await (const piece of pipeline(bytesOf(file), new DecodeStream(ENCODING), () => {})) {
    if (last) yield last;
    [before, last] = [last, piece];
  }
  refuseFailedExport(before + last);
  yield last;
}

/** Enough of the file's start to tell its format and find its header. */
export async function headOf(file: TextFile): Promise<string> {
  let head = "";
  for await (const text of textOf(file)) {
    head += text;
    if (head.length > HEAD_LENGTH) break;
  }
  return head;
}

export interface Line {
  place: number;
  text: string;
}

/** The lines that are not blank, in batches. */
export async function* linesOf(file: TextFile): AsyncGenerator<Line[]> {
  let place = 0;
  let unfinished = "";
  let endedOnReturn = false;
  const numbered = (texts: string[]): Line[] =>
    texts.map((text) => ({ place: ++place, text })).filter(({ text }) => text.trim());

  for await (const piece of textOf(file)) {
    // One \r\n may be cut in two by the end of a piece.
    const texts = (endedOnReturn ? piece.replace(/^\n/, "") : piece).split(LINE_BREAK);
    endedOnReturn = piece.endsWith("\r");
    texts[0] = unfinished + texts[0];
    if (texts[0].length > MAX_LINE_LENGTH)
      throw atLine(place + 1, `is over the limit of ${counted(MAX_LINE_LENGTH, "character")}`);
    unfinished = texts.pop() ?? "";
    yield numbered(texts);
  }
  yield numbered([unfinished]);
}
