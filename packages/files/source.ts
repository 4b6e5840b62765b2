// What the readers of all formats share.

import { createReadStream } from "node:fs";
import { pipeline, Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { counted } from "../runtime/words.ts";
import type { Columns } from "./columns.ts";

/** A problem at a line of the file. */
export class LineError extends Error {
  override name = "LineError";
  readonly line: number;

  constructor(line: number, message: string) {
    super(message);
    this.line = line;
  }
}

export interface Source {
  path: string;
  columns: Columns;
  maxRows: number;
  maxBytes: number;
  gzipped?: boolean;
  onIgnored(header: string): void;
}

export const BATCH_ROWS = 5000;

/** The file's text. The limit on its size holds for the unpacked bytes. */
export function textOf({ path, gzipped, maxBytes }: Source): Readable {
  async function* decoded(): AsyncGenerator<string> {
    const decoder = new TextDecoder("utf-8", { fatal: true });
    let bytes = 0;
    for await (const chunk of gzipped
      ? pipeline(createReadStream(path), createGunzip(), () => {})
      : createReadStream(path)) {
      bytes += chunk.length;
      if (bytes > maxBytes) throw new Error(`unpacked, it is over the limit of ${counted(maxBytes, "byte")}`);
      yield decoder.decode(chunk, { stream: true });
    }
    yield decoder.decode();
  }
  return Readable.from(decoded());
}
