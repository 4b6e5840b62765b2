// One cell's value, from text or from a typed format. A function throws the reason that it cannot read one.

import { UNDECODED } from "../runtime/text-files.ts";

/** A struct or a map becomes JSON, with every digit of its 64-bit integers. */
function written(value: unknown): string {
  if (value instanceof Date) return value.toISOString();
  if (typeof value !== "object" || value === null) return String(value ?? "");
  return JSON.stringify(value, (_, part) => (typeof part === "bigint" ? JSON.rawJSON(String(part)) : part));
}

/** Half of a character that was cut in two becomes U+FFFD, as bytes that could not be decoded have. */
export function asText(value: unknown): string {
  const text = typeof value === "string" ? value : written(value);
  // ClickHouse's formats `JSON…Strings` write this for a null.
  return text === "ᴺᵁᴸᴸ" ? "" : text.toWellFormed();
}

/**
 * What databases, their clients, pandas, Go and Excel write for a missing value. `NA`, `None` and `nan` are not here,
 * since each could be a tenant's slug.
 */
const BLANK = /^\s*(NULL|null|[[(<](NULL|Null|null)[\])>]|<nil>|<NA>|NaN|NaT|#N\/A)?\s*$/;

/** Empty, or a program's way of writing that. */
export function isBlank(value: unknown): boolean {
  return BLANK.test(asText(value));
}

/** Without the NULs with which ClickHouse pads a FixedString. */
export function asUnpadded(value: unknown): string {
  const text = asText(value);
  return text.endsWith("\0") ? text.replace(/\0+$/, "") : text;
}

/** Without its padding, or the spaces around it. */
export function asName(value: unknown): string {
  return asUnpadded(value).trim();
}

/** Empty for NULL and the like, so that rows which lack an id are not taken to share one. */
export function asNameOrEmpty(value: unknown): string {
  return isBlank(value) ? "" : asName(value);
}

/** What exports do to ids. We cannot undo any of it with certainty, and two tenants may have become one. */
const ALTERED_IDS: [form: RegExp, cause: string][] = [
  [/^-?\d+\.0+$/, "a spreadsheet has formatted as a number"],
  [/^-?\d([.,]\d+E\+?|E\+)\d+$/i, "a spreadsheet has rounded to a number with an exponent"],
  [/^-?[1-9]\d{0,2}(?:([,.'’\s])\d{3})(\1\d{3})*([.,]00?)?$/, "a spreadsheet has given separators for thousands"],
  [/^-?\d{1,3}([.,]\d+\s?|\s)(K|M|B|G|T|Mil|Bil|Tri)$/i, "a dashboard has shortened to thousands or millions"],
  [/^'[-+=@|%]/, "an export has put an apostrophe before, to keep it from being taken for a formula"],
  [/^=".*"$/s, "an export has wrapped in a formula"],
];

export function asId(value: unknown): string {
  const id = asName(value);
  if (isBlank(id)) throw new Error("is empty");
  if (id.includes(UNDECODED)) throw new Error(`"${id}" is not UTF-8 text. Save the file as UTF-8`);
  const [, cause] = ALTERED_IDS.find(([form]) => form.test(id)) ?? [];
  if (cause) throw new Error(`"${id}" looks like an id that ${cause}. Export the column again, as plain text`);
  if (typeof value === "string") return id;
  if (!/^-?\d+$/.test(id)) throw new Error(`${id} is neither text nor an integer`);
  if (typeof value === "number" && !Number.isSafeInteger(value))
    throw new Error(`${id} is a float, and too large to have kept all its digits. Export it as an integer or as text`);
  return id;
}

/** The number in 7, 7.0, 7,0 or 7E+00, or else NaN. More decimals might be thousands: 7.000. */
function wholeNumberIn(text: string): number {
  return /^\d{1,9}([.,]00?)?$|^\d([.,]\d+)?E\+0\d$/i.test(text) ? Number(text.replace(",", ".")) : Number.NaN;
}

export function asBoolean(value: unknown): boolean {
  const text = asName(value);
  if (/^(true|t|yes|y|1([.,]0+)?(E\+00)?)$/i.test(text)) return true;
  if (/^(false|f|no|n|0([.,]0+)?(E\+00)?)$/i.test(text)) return false;
  throw new Error(`"${text}" is not true or false (t, f, yes, no, 1 and 0 also do)`);
}

export function asCount(value: unknown): number {
  const text = asName(value);
  const count = wholeNumberIn(text);
  if (Number.isInteger(count) && count < 1e9) return count;
  throw new Error(`"${text}" is not a whole number of 0 or more, written with no separators`);
}
