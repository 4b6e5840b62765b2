// Dates that move. A dashboard that sends "the last 7 days" as two dates sends a new text each day, so a warm must carry
// today's dates. Only the day changes: a time of day, an offset and all else stay as the application spelt them.

import { DAY } from "../../runtime/time.ts";
import { valueAt } from "./paths.ts";

/**
 * A date, which may be the start of a time, or epoch seconds or milliseconds. It must start a value, so that a date in
 * a page's path is not one. ClickHouse reads the same pattern.
 */
export const DATE = String.raw`["'\[(:,=<> ](\d{4}-\d\d-\d\d|[12]\d{9}(?:\d{3})?\b)`;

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
