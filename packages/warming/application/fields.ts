// One field of a JSON text, with its exact spelling. Parsing would round large integers, and turn 1.0 into 1.

import { keysOf } from "./paths.ts";

const STRING_OR_MARK = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\],:]/g;

/** The text of each value of an object or a list, by its key or its place. Of two equal keys the last counts. */
function membersOf(json: string): Map<string, string> {
  const members = new Map<string, string>();
  let [depth, start] = [0, 1];
  let key: string | undefined;
  for (const { 0: token, index } of json.matchAll(STRING_OR_MARK)) {
    const isOwnMark = depth === 1 && [":", ",", "}", "]"].includes(token);
    if (isOwnMark) {
      const text = json.slice(start, index).trim();
      if (token === ":") key = JSON.parse(text);
      else if (text) members.set(key ?? String(members.size), text);
      start = index + 1;
    }
    if (token === "{" || token === "[") depth++;
    if (token === "}" || token === "]") depth--;
  }
  return members;
}

/** `json` must be valid. Undefined if it has no such field. */
export function textOfField(json: string, dotted: string): string | undefined {
  return keysOf(dotted).reduce<string | undefined>((text, key) => text && membersOf(text).get(key), json.trim());
}
