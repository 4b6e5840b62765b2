// Dates that move. A dashboard that sends "the last 7 days" as two dates sends a new text each day, so a warm must carry
// today's dates. Only the day changes: a time of day, an offset and all else stay as the application spelt them.

import { DAY } from "../../runtime/time.ts";
import { valueAt } from "./paths.ts";

/** A date must start a value, so that one in a page's path is not a date. ClickHouse reads these patterns too. */
const VALUE_START = String.raw`["'\[(:,=<> ]`;
const ISO_DAY = String.raw`\d{4}-\d\d-\d\d`;
const EPOCH = String.raw`[12]\d{9}(?:\d{3})?\b`;

/** A date, which may be the start of a time, or epoch seconds or milliseconds. */
export const DATE = `${VALUE_START}(${ISO_DAY}|${EPOCH})`;
/** The same with the rest of its time, by which one that is not rounded can be told. */
export const DATE_WITH_TIME = String.raw`${VALUE_START}(${ISO_DAY}(?:[T ][\d:.]+)?|${EPOCH}(?:\.\d+)?)`;

/** A string or a number in JSON text, and the colon after it if it is a key. */
const SCALAR = /("[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*)(\s*:)?/g;

/** The colon stands in for what comes before a value in JSON, which the pattern needs. */
export function datesIn(scalar: string): string[] {
  return Array.from(`:${scalar}`.matchAll(new RegExp(DATE, "g")), ([, date = ""]) => date);
}

export function moveDate(date: string, days: number): string {
  if (!date.includes("-")) return String(Number(date) + days * (date.length > 10 ? DAY : 86_400));
  const time = Date.parse(date);
  return Number.isNaN(time) ? date : new Date(time + days * DAY).toISOString().slice(0, 10);
}

function numbersIn(value: unknown): number[] {
  return typeof value === "number" ? [value] : Object.values(value ?? {}).flatMap(numbersIn);
}

/** `query` is JSON text. The dates at or under `paths` move on by `days`, and no other byte changes. */
export function moveDates(query: string, paths: string[], days: number): string {
  if (!days) return query;
  // The same document with each value replaced by its place in the text, so that a path leads to places.
  const places = JSON.parse(query.replace(SCALAR, (whole, _, colon, place) => (colon ? whole : place)));
  const listed = new Set(paths.flatMap((path) => numbersIn(valueAt(places, path))));
  return query.replace(SCALAR, (whole, _, __, place) => {
    if (!listed.has(place)) return whole;
    const moved = `:${whole}`.replace(new RegExp(DATE, "g"), (match, date) => match[0] + moveDate(date, days));
    return moved.slice(1);
  });
}
