// ClickHouse's JSON parser refuses a whole comment that has an integer of over 64 bits, or half of a surrogate pair.
// Both are valid JSON to the application that wrote them. So in a comment that does not parse, they are hidden in forms
// that do, and they are put back once the project and the query have been picked out.

import { literal } from "../../runtime/clickhouse.ts";

const BIG_INTEGER = String.raw`-[1-9]\d{18,}|[1-9]\d{19,}`;
const STRING_OR_FRACTION = String.raw`"(?:[^"\\]|\\.)*"|[\d-]*[.eE][\d.eE+-]*`;
const SURROGATE = "[dD][89a-fA-F][0-9a-fA-F]{2}";
const BACKSLASH_OR_PAIR = String.raw`\\\\|\\u[dD][89abAB]..\\u[dD][c-fC-F]..`;

/** A noncharacter, which Unicode sets aside for uses such as this. It stands in for the `\u` of a lone surrogate. */
export const SURROGATE_MARK = "\uFDD0";

/** Wraps what the group of `wanted` captures, except inside a match of `skipped`. */
function wrap(json: string, skipped: string, wanted: string, before: string, after: string): string {
  // A replacement cannot depend on which side matched. So both get two marks, which go again where nothing is between them.
  const marked = `replaceRegexpAll(${json}, ${literal(`(${skipped})|${wanted}`)}, ${literal("\\1\x02\\2\x03")})`;
  return `replaceAll(replaceAll(replaceAll(${marked}, char(2, 3), ''), char(2), ${literal(before)}), char(3), ${literal(after)})`;
}

export function parsable(json: string): string {
  const withoutSurrogates = wrap(json, BACKSLASH_OR_PAIR, String.raw`\\u(${SURROGATE})`, SURROGATE_MARK, "");
  return `if(isValidJSON(${json}), ${json}, ${wrap(withoutSurrogates, STRING_OR_FRACTION, `(${BIG_INTEGER})`, '{"$digits":"', '"}')})`;
}

export function withBigIntegers(json: string): string {
  return `replaceRegexpAll(${json}, ${literal(String.raw`\{"\$digits":"(${BIG_INTEGER})"\}`)}, ${literal("\\1")})`;
}

/** Undoes `parsable`. Valid JSON stays valid, whatever its strings hold. */
export function asWritten(json: string): string {
  return `replaceRegexpAll(${withBigIntegers(json)}, ${literal(`${SURROGATE_MARK}(${SURROGATE})`)}, ${literal(String.raw`\\u\1`)})`;
}
