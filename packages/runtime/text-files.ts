// What every reader of a user's file shares: its encoding, and the limit on its size.

import { readFileSync, statSync } from "node:fs";
import { decodeBuffer } from "encoding-sniffer";
import { messageOf } from "./errors.ts";

/** Text is UTF-8, unless it starts with a byte-order mark that says otherwise. */
export const ENCODING = { transportLayerEncodingLabel: "utf-8" };

/** What a decoder puts in place of bytes that make no character. */
export const UNDECODED = "\ufffd";

export function checkSize(path: string, maxBytes: number): void {
  const found = statSync(path, { throwIfNoEntry: false });
  if (!found) throw new Error("there is no such file");
  if (!found.isFile()) throw new Error("this is not a file");
  if (found.size > maxBytes)
    throw new Error(
      `it has ${found.size.toLocaleString("en-US")} bytes, and the limit is ${maxBytes.toLocaleString("en-US")} bytes`,
    );
}

/** For a file of settings, in which one lost character could change what a value means. */
export function readJsonFile(path: string, maxBytes: number): unknown {
  checkSize(path, maxBytes);
  const text = decodeBuffer(readFileSync(path), ENCODING);
  if (text.includes(UNDECODED)) throw new Error("some of it is not UTF-8 text. Save the file as UTF-8");
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new Error(`it is not JSON: ${messageOf(error)}`);
  }
}
