// Finds what keeps a query's text from coming again: dates that move, and times that are not rounded.

import { wholePercent } from "../../presentation/words.ts";
import { isObject, jsonOrUndefined } from "../../runtime/json.ts";
import { DAY_SECONDS } from "../../runtime/time.ts";
import { DATE, DATE_WITH_TIME, datesIn, mayMove, moveDate, moveDates, timeOfDate } from "../application/dates.ts";
import { dayOf } from "../forecast/history.ts";
import type { Trace } from "./trace.ts";
import { isOfUser } from "./trace.ts";

/** A field moves if this share of the texts that have it was sent again on another day, with its dates moved along. */
const MOVING_SHARE = 0.2;
const LEAST_MOVING = 3;

/** One exact text that holds a date: when it was first sent, and how often. */
export interface DatedText {
  project_id: string;
  query: string;
  /** Its variant is one whose dates move. */
  moves: boolean;
  first: number;
  requests: number;
}

/** A variant whose dates move was another text on each day. */
export function datedTexts({ variants, profile }: Trace): DatedText[] {
  return variants
    .filter(({ query }) => datesIn(query).length)
    .flatMap(({ project_id, query, dated_on, rows }) => {
      const times = rows.filter(isOfUser).map(([time]) => time);
      const byDay = Map.groupBy(times, (time) => (dated_on ? dayOf(time) : 0));
      return [...byDay].map(([day, sent]) => ({
        project_id,
        query: moveDates(query, profile.dates, dated_on, day),
        moves: dated_on > 0,
        first: sent[0] as number,
        requests: sent.length,
      }));
    });
}

/** Each string or number with a date in it, by its path. One in a list has the list's path. */
function datedValues(value: unknown, path = ""): [path: string, value: string][] {
  const inside = (key: string | number): string => [path, String(key).replaceAll(".", "\\.")].filter(Boolean).join(".");
  if (Array.isArray(value))
    return value.flatMap((item, index) => datedValues(item, typeof item === "object" ? inside(index) : path));
  if (isObject(value)) return Object.entries(value).flatMap(([key, inner]) => datedValues(inner, inside(key)));
  return path && datesIn(JSON.stringify(value) ?? "").length ? [[path, String(value)]] : [];
}

/** The paths in the query whose dates move, as the profile's `dates` takes them, whether or not it lists them. */
export function movingFields(trace: Trace): string[] {
  const sightings = datedTexts(trace).flatMap(({ project_id, query, first }) => {
    const undated = query.replace(new RegExp(DATE, "g"), "?");
    const day = dayOf(first);
    return [...Map.groupBy(datedValues(jsonOrUndefined(query)), ([path]) => path)].flatMap(([path, values]) => {
      const dates = values.flatMap(([, value]) => datesIn(value));
      if (!dates.some((date) => mayMove(date, day))) return [];
      // Every text's dates are moved to the same day of asking, far from any real one.
      const offsets = dates.map((date) => (mayMove(date, day) ? moveDate(date, 30_000 - day) : date));
      return { path, day, key: JSON.stringify([project_id, undated, offsets]) };
    });
  });
  return [...Map.groupBy(sightings, ({ path }) => path)]
    .filter(([, ofField]) => {
      const alike = [...Map.groupBy(ofField, ({ key }) => key).values()];
      const moved = alike.filter((some) => new Set(some.map(({ day }) => day)).size > 1).flat().length;
      return moved >= Math.max(LEAST_MOVING, MOVING_SHARE * ofField.length);
    })
    .map(([path]) => path)
    .sort();
}

/** Whether it is a time of the last year or so that is neither the start nor the end of a minute. */
function isUnrounded(value: string, sentAt: number): boolean {
  const [, date = ""] = new RegExp(`^${DATE_WITH_TIME}`).exec(`:${value}`) ?? [];
  const time = timeOfDate(date);
  return Math.abs(time - sentAt) < 400 * DAY_SECONDS && ![0, 59].includes(Math.floor(time) % 60);
}

/** The share of the requests that hold a time which is not rounded, and were never sent again. */
export function unroundedShare(trace: Trace): number {
  // One request may run its query twice.
  const unrounded = datedTexts(trace).filter(
    ({ query, first, requests }) =>
      requests <= 2 && datedValues(jsonOrUndefined(query)).some(([, value]) => isUnrounded(value, first)),
  );
  const all = trace.variants.reduce((sum, { rows }) => sum + rows.filter(isOfUser).length, 0);
  return unrounded.reduce((sum, { requests }) => sum + requests, 0) / (all || 1);
}

/** Undefined if that is too few to matter. */
export function describeUnrounded(share: number): string | undefined {
  if (share < 0.1) return undefined;
  return `${wholePercent(share)} of the requests hold a time that is not rounded. Each is then a new query, which no cache can ever serve. Round such times, to the day if you can.`;
}
