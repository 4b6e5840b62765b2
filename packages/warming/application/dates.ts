// Dates that move. A dashboard that sends "the last 7 days" as two dates sends a new text each day, so a warm must carry
// today's dates. Only the day changes: a time of day, an offset and all else stay as the application spelt them.

import { DAY_SECONDS, SECOND } from "../../runtime/time.ts";
import { dayOf } from "../forecast/history.ts";
import { valueAt } from "./paths.ts";

/** A date must start a value, so that one in a page's path is not a date. ClickHouse reads these patterns too. */
const VALUE_START = String.raw`["'\[(:,=<> ]`;
const ISO_DAY = String.raw`\d{4}-\d\d-\d\d`;
const DIGITS_DAY = String.raw`20\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])\b`;
const EPOCH = String.raw`[12]\d{9}(?:\d{3}){0,3}\b`;

/** A date, which may be the start of a time; a date as eight digits; or an epoch, from seconds to nanoseconds. */
export const DATE = `${VALUE_START}(${ISO_DAY}|${DIGITS_DAY}|${EPOCH})`;
/** The same, but it captures the character before the date. */
export const DATE_AFTER_START = `(${VALUE_START})(?:${ISO_DAY}|${DIGITS_DAY}|${EPOCH})`;
/** In a stored text, this stands for each date. JSON text cannot hold it. */
export const HOLE = "\x01";
/** `DATE` with the rest of its time, by which one that is not rounded can be told. */
export const DATE_WITH_TIME = String.raw`${VALUE_START}(${ISO_DAY}(?:[T ][\d:.]+(?:Z|[+-]\d\d:?\d\d)?)?|${DIGITS_DAY}|${EPOCH}(?:\.\d+)?)`;

/** Whatever is further than three years from the day of asking is fixed. Most such "dates" are constants, like 1000000000. */
const MOST_DAYS_AWAY = 1096;

/** A string or a number in JSON text, and the colon after it if it is a key. */
const SCALAR = /("[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*)(\s*:)?/g;

/** The colon stands in for what comes before a value in JSON, which the pattern needs. */
export function datesIn(scalar: string): string[] {
  return Array.from(`:${scalar}`.matchAll(new RegExp(DATE, "g")), ([, date = ""]) => date);
}

/** In epoch seconds, for a match of `DATE` or `DATE_WITH_TIME`. One with no offset is read as UTC. NaN if there is no such date. */
export function timeOfDate(date: string): number {
  if (/^\d{10}/.test(date)) return Number(date.slice(0, 10));
  const iso = date.replace(/^(\d{4})(\d\d)(\d\d)$/, "$1-$2-$3").replace(" ", "T");
  return Date.parse(/T[\d:.]+$/.test(iso) ? `${iso}Z` : iso) / SECOND;
}

/** `askedOn` is a UTC day, counted from the epoch. */
export function mayMove(date: string, askedOn: number): boolean {
  return Math.abs(dayOf(timeOfDate(date)) - askedOn) <= MOST_DAYS_AWAY;
}

export function moveDate(date: string, days: number): string {
  const time = timeOfDate(date) + days * DAY_SECONDS;
  // An epoch's digits past the tenth are parts of a second.
  if (/^\d{10}/.test(date)) return time + date.slice(10);
  const iso = new Date(time * SECOND).toISOString().slice(0, 10);
  return date.includes("-") ? iso : iso.replaceAll("-", "");
}

/** How far a date stands from the UTC day `askedOn`, in a form that also keeps how it is spelt. */
export function offsetOf(date: string, askedOn: number): string {
  const partOfSecond = date.slice(10);
  return `${date.includes("-") ? "iso" : date.length} ${timeOfDate(date) - askedOn * DAY_SECONDS}.${partOfSecond}`;
}

export function fillHoles(text: string, dates: string[]): string {
  let place = 0;
  return dates.length ? text.replaceAll(HOLE, () => dates[place++] ?? "") : text;
}

function numbersIn(value: unknown): number[] {
  return typeof value === "number" ? [value] : Object.values(value ?? {}).flatMap(numbersIn);
}

/** Where in JSON text each string and number starts that is at or under one of `paths`. */
function listedScalars(query: string, paths: string[]): Set<number> {
  // The same document with each value replaced by its place in the text, so that a path leads to places.
  const places = JSON.parse(query.replace(SCALAR, (whole, _, colon, place) => (colon ? whole : place)));
  return new Set(paths.flatMap((path) => numbersIn(valueAt(places, path))));
}

/** For each hole of a stored text, whether it is at or under one of `paths`. */
export function listedHoles(text: string, paths: string[]): boolean[] {
  if (!text.includes(HOLE)) return [];
  // A digit fits wherever a date stood, and leaves every place in the text as it is.
  const query = text.replaceAll(HOLE, "1");
  const listed = listedScalars(query, paths);
  const isListed: boolean[] = [];
  let hole = text.indexOf(HOLE);
  for (const { 0: scalar, index } of query.matchAll(SCALAR)) {
    for (; hole >= 0 && hole < index + scalar.length; hole = text.indexOf(HOLE, hole + 1))
      isListed.push(listed.has(index));
  }
  return isListed;
}

/**
 * `query` is JSON text that was sent on the UTC day `askedOn`. Its dates at or under `paths` move on to where they stand
 * on `day`, and no other byte changes. An `askedOn` of 0 is for a query whose dates do not move.
 */
export function moveDates(query: string, paths: string[], askedOn: number, day: number): string {
  if (!askedOn || day === askedOn) return query;
  const move = (date: string): string => (mayMove(date, askedOn) ? moveDate(date, day - askedOn) : date);
  const listed = listedScalars(query, paths);
  return query.replace(SCALAR, (whole, _, __, place) => {
    if (!listed.has(place)) return whole;
    const moved = `:${whole}`.replace(new RegExp(DATE, "g"), (match, date) => match[0] + move(date));
    return moved.slice(1);
  });
}
