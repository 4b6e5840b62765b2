// Python and others write NaN and Infinity into JSON, which has neither.

import { atLine } from "./table.ts";
import { LINE_BREAK } from "./text.ts";

/** Strings are matched too, so that the words inside them are passed over. */
const STRING_OR_NON_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|(-?\b(?:NaN|nan|Infinity|inf)\b)/g;

/** For text that could not be parsed, and that starts on `firstLine`. Throws if such a word is in it. */
export function refuseNonNumbers(json: string, firstLine: number): void {
  for (const { 1: word, index } of json.matchAll(STRING_OR_NON_NUMBER)) {
    if (!word) continue;
    const line = firstLine + json.slice(0, index).split(LINE_BREAK).length - 1;
    throw atLine(line, `has ${word}, which JSON does not allow. Export it with null in its place`);
  }
}
