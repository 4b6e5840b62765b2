// Times as exports and spreadsheets spell them. One without an offset is UTC.

import { asText } from "./cells.ts";

export type DateOrder = "day_first" | "month_first";

/** 01/02/2026 on its own. */
export class AmbiguousDate extends Error {}

const MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
/** Go writes the zone's name after its offset, and may add its monotonic clock. The offset says all. */
const ZONE_NAME = String.raw`(?: (?:[a-z]{3,5}|[+-]\d{2,4}))?(?: m=[+-][\d.]+)?`;
const CLOCK = String.raw`(?:(?:T|,?\s+|\s+@\s+)(?<hour>\d{1,2}):(?<minute>\d\d)(?::(?<second>\d\d(?:[.,]\d+)?))?\s*(?<half>[ap]m)?\s*(?:Z|UTC|GMT)?(?:(?<sign>[+-])(?<offsetHours>\d\d):?(?<offsetMinutes>\d\d)?${ZONE_NAME})?)?`;
const WEEKDAY = "(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?";
const SPELLINGS = [
  String.raw`(?<year>\d{4})[-/.](?<month>\d{1,2})[-/.](?<day>\d{1,2})`,
  String.raw`(?<year>(?:19|20)\d\d)(?<month>\d\d)(?<day>\d\d)`,
  String.raw`(?<day>\d{1,2})\.(?<month>\d{1,2})\.(?<year>\d{4}|\d\d)`,
  String.raw`(?<first>\d{1,2})[-/](?<next>\d{1,2})[-/](?<year>\d{4})`,
  String.raw`(?<first>\d{1,2})/(?<next>\d{1,2})/(?<year>\d\d)`,
  String.raw`${WEEKDAY}(?<day>\d{1,2})[- ](?<month>[a-z]{3,9})[- ,]+(?<year>\d{4}|\d\d)`,
  String.raw`${WEEKDAY}(?<month>[a-z]{3,9})\.? (?<day>\d{1,2}),? (?<year>\d{4})`,
].map((date) => new RegExp(`^${date}${CLOCK}$`, "i"));

/** 202612301400, which would pass for an epoch time. */
const COMPACT = /^((?:19|20)\d{6})T?(\d\d)(\d\d)(?:(\d\d)(\d{3})?)?(Z?)$/;

type Fields = Record<string, string | undefined>;

function fields(text: string): Fields | undefined {
  for (const spelling of SPELLINGS) {
    const found = spelling.exec(text);
    if (found) return found.groups;
  }
  return undefined;
}

/** Some exports quote a time as SQL does, and a web page may keep it together with spaces that do not break. */
function bare(text: string): string {
  return text
    .trim()
    .replaceAll("\u00a0", " ")
    .replace(/^'(.+)'$/, "$1");
}

/** The order that this value proves its file to have, as 30/12/2026 does. */
export function orderShownBy(value: unknown): DateOrder | undefined {
  const { first, next } = (typeof value === "string" && fields(bare(value))) || {};
  return Number(first) > 12 ? "day_first" : Number(next) > 12 ? "month_first" : undefined;
}

/** Epoch milliseconds. `order` says how to read 01/02/2026. */
export function parseTime(value: unknown, order?: DateOrder): number {
  if (value instanceof Date && value.getTime()) return value.getTime();
  const written = bare(asText(value instanceof Date ? value.getTime() : value));
  const text = written.replace(COMPACT, (_, day, h, m, s = "00", ms = "0") => `${day} ${h}:${m}:${s}.${ms}`);
  const found = fields(text);
  const time = found ? fromFields(text, found, order) : fromEpoch(text);
  if (!Number.isNaN(time)) return time;
  throw new Error(`"${written}" is not a time, or could be several. Write it as 2026-12-30T14:00:00Z`);
}

/** Seconds, or a finer unit, by size. A smaller number may be a year or a day count, and 2026123014 an hour. */
function fromEpoch(text: string): number {
  if (!/^(?!20[0-3]\d(0\d|1[012])[0-3]\d[012]\d$)(0|[1-9]\d{8,18})(\.\d+)?$/.test(text)) return Number.NaN;
  let time = Number(text) * 1000;
  while (time >= 1e14) time /= 1000;
  return time < Date.UTC(2300, 0) ? Math.round(time) : Number.NaN;
}

function fromFields(text: string, found: Fields, order?: DateOrder): number {
  const { first, next, half, sign } = found;
  if (first && !order && Number(first) !== Number(next)) {
    throw new AmbiguousDate(`"${text}" could have the day or the month first. Write dates as 2026-12-30`);
  }
  const [day, monthText = ""] = first
    ? order === "day_first"
      ? [first, next]
      : [next, first]
    : [found.day, found.month];
  const month = /^\d/.test(monthText) ? Number(monthText) - 1 : MONTHS.indexOf(monthText.slice(0, 3).toLowerCase());
  const year = found.year?.length === 2 ? 2000 + Number(found.year) : Number(found.year);
  const number = (name: string): number => Number(found[name]?.replace(",", ".") ?? 0);
  const hour = half ? (number("hour") % 12) + (half.toLowerCase() === "pm" ? 12 : 0) : number("hour");

  const date = new Date(Date.UTC(year, month, Number(day)));
  const exists = date.getUTCFullYear() === year && date.getUTCMonth() === month;
  if (!exists || number("hour") > (half ? 12 : 23) || number("minute") > 59 || number("second") >= 61)
    return Number.NaN;
  const offset = (sign === "-" ? -1 : 1) * (number("offsetHours") * 60 + number("offsetMinutes"));
  return date.getTime() + (hour * 60 + number("minute") - offset) * 60_000 + Math.floor(number("second") * 1000 + 1e-6);
}
