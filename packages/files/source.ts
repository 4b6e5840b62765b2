// What the readers of all formats share.
import { createReadStream } from "node:fs";
import { Readable } from "node:stream";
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
  onIgnored(header: string): void;
}

export const BATCH_ROWS = 5000;

export function textOf(path: string): Readable {
  return Readable.from(
    Readable.toWeb(createReadStream(path)).pipeThrough(new TextDecoderStream("utf-8", { fatal: true }) as never),
  );
}
