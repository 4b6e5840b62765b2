// ClickHouse's JSON parser refuses a whole comment that has an integer of over 64 bits, or half of a surrogate pair.
// Both are valid JSON to the application that wrote them. So in a comment that does not parse, they are hidden in forms
// that do, and they are put back once the project and the query have been picked out.

import { literal } from "../../runtime/clickhouse-sql.ts";

const BIG_INTEGER = String.raw`-[1-9]\d{18,}|[1-9]\d{19,}`;
const STRING_OR_FRACTION = String.raw`"(?:[^"\\]|\\.)*"|[\d-]*[.eE][\d.eE+-]*`;
const SURROGATE_OR_MARK = "(?i:d[89a-f][0-9a-f]{2}|fdd0)";
const BACKSLASH_OR_PAIR = String.raw`\\\\|\\u[dD][89abAB]..\\u[dD][c-fC-F]..`;

/**
 * A noncharacter, which Unicode sets aside for uses such as this. Before four hex digits it stands for `\u`, and as an
 * object's only key it marks a big integer. A comment's own are hidden too, so that no text can pass for one of ours.
 */
export const MARK = "\uFDD0";
const OWN_MARK = `${MARK}-`;

/** Wraps what the group of `wanted` captures, except inside a match of `skipped`. */
function wrap(json: string, skipped: string, wanted: string, before: string, after: string): string {
  // A replacement cannot depend on which side matched. So both get two marks, which go again where nothing is between them.
  const marked = `replaceRegexpAll(${json}, ${literal(`(${skipped})|${wanted}`)}, ${literal("\\1\x02\\2\x03")})`;
  return `replaceAll(replaceAll(replaceAll(${marked}, char(2, 3), ''), char(2), ${literal(before)}), char(3), ${literal(after)})`;
}

export function parsable(json: string): string {
  const isPlain = `isValidJSON(${json}) AND position(${json}, ${literal(MARK)}) + positionCaseInsensitive(${json}, 'ufdd0') = 0`;
  // No JSON holds the two bytes that `wrap` uses. A third in their place keeps such a comment invalid.
  const escaped = `replaceAll(replaceRegexpAll(${json}, ${literal("[\x02\x03]")}, char(4)), ${literal(MARK)}, ${literal(OWN_MARK)})`;
  const withoutSurrogates = wrap(escaped, BACKSLASH_OR_PAIR, String.raw`\\u(${SURROGATE_OR_MARK})`, MARK, "");
  const hidden = wrap(withoutSurrogates, STRING_OR_FRACTION, `(${BIG_INTEGER})`, `{"${MARK}":"`, '"}');
  return `if(${isPlain}, ${json}, ${hidden})`;
}

export function withBigIntegers(json: string): string {
  return `replaceRegexpAll(${json}, ${literal(String.raw`\{"${MARK}":"(${BIG_INTEGER})"\}`)}, ${literal("\\1")})`;
}

/** Undoes `parsable`. */
export function asWritten(json: string): string {
  const withEscapes = `replaceRegexpAll(${withBigIntegers(json)}, ${literal(`${MARK}(${SURROGATE_OR_MARK})`)}, ${literal(String.raw`\\u\1`)})`;
  return `replaceAll(${withEscapes}, ${literal(OWN_MARK)}, ${literal(MARK)})`;
}
