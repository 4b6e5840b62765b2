// Finds what keeps a query's text from coming again: dates that move, and times that are not rounded.

import * as z from "zod";
import { isObject, jsonOrUndefined, wholeNumber } from "../../runtime/json.ts";
import { DAY, SECOND } from "../../runtime/time.ts";
import { wholePercent } from "../../runtime/words.ts";
import { DATE, datesIn, moveDate } from "../application/dates.ts";
import { ENTRY, KIND } from "../demand/entries.ts";
import { LOG_READ_SETTINGS, MAX_READ_SECONDS } from "../demand/query-log.ts";
import type { Reader } from "../demand/reader.ts";
import { loggedVariants } from "../demand/requests.ts";
import type { Span } from "../demand/spans.ts";
import { dayOf } from "../forecast/history.ts";

/**
 * A date is seen to move only by comparing one query's texts from several days, which a random sample of texts would
 * part. So the sample takes a few projects, and keeps together the texts that differ only in their dates.
 */
const SAMPLE = { texts: 10_000, ofProject: 500, bytes: 16_384 };
/** A field moves if this share of the texts that have it was sent again on another day, with its dates moved along. */
const MOVING_SHARE = 0.2;
const LEAST_MOVING = 3;

export interface DateFindings {
  /** Paths in the query, as the profile's `dates` takes them. */
  fields: string[];
  /** The share of the requests that hold a time which is not rounded, and were never sent again. */
  unrounded: number;
}

const sampled = z.object({ project_id: z.string(), query: z.string(), first: z.int(), requests: wholeNumber });
type Sampled = z.infer<typeof sampled>;

/** Each string or number with a date in it, by its path. One in a list has the list's path. */
function datedValues(value: unknown, path = ""): [path: string, value: string][] {
  const inside = (key: string | number): string => [path, String(key).replaceAll(".", "\\.")].filter(Boolean).join(".");
  if (Array.isArray(value))
    return value.flatMap((item, index) => datedValues(item, typeof item === "object" ? inside(index) : path));
  if (isObject(value)) return Object.entries(value).flatMap(([key, inner]) => datedValues(inner, inside(key)));
  return path && datesIn(JSON.stringify(value) ?? "").length ? [[path, String(value)]] : [];
}

function movingFields(texts: Sampled[]): string[] {
  const sightings = texts.flatMap(({ project_id, query, first }) => {
    const undated = query.replace(new RegExp(DATE, "g"), "?");
    return [...Map.groupBy(datedValues(jsonOrUndefined(query)), ([path]) => path)].map(([path, values]) => {
      const dates = values.flatMap(([, value]) => datesIn(value));
      // Every text's dates are moved to the same day of asking, far from any real one.
      const offsets = dates.map((date) => moveDate(date, 30_000 - dayOf(first)));
      return { path, day: dayOf(first), key: JSON.stringify([project_id, undated, offsets]) };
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
  const isEpoch = /^\d+(\.\d+)?$/.test(value);
  const epochMs = Number(value) < 1e11 ? Number(value) * SECOND : Number(value);
  const time = isEpoch ? epochMs : Date.parse(`${/^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d/.exec(value)?.[0]}Z`);
  return Math.abs(time - sentAt * SECOND) < 400 * DAY && ![0, 59].includes(new Date(time).getUTCSeconds());
}

export async function findDates(reader: Reader, span: Span): Promise<DateFindings> {
  const texts = await reader.clickhouse.rows(sampled, {
    sql: `
      SELECT project_id, query, arrayMin(entry -> ${ENTRY.first}, asked) AS first, length(asked) AS requests
      FROM (SELECT project_id, query, arrayFilter(entry -> ${ENTRY.kind} != ${KIND.warm}, entries) AS asked FROM (${loggedVariants(reader, [span])}))
      WHERE notEmpty(asked) AND length(query) <= ${SAMPLE.bytes}
      ORDER BY cityHash64(project_id), cityHash64(replaceRegexpAll(query, {date:String}, '?'))
      LIMIT ${SAMPLE.ofProject} BY project_id LIMIT ${SAMPLE.texts}`,
    params: { date: DATE },
    seconds: MAX_READ_SECONDS,
    settings: LOG_READ_SETTINGS,
  });
  // One request may run its query twice.
  const unrounded = texts.filter(
    ({ query, first, requests }) =>
      requests <= 2 && datedValues(jsonOrUndefined(query)).some(([, value]) => isUnrounded(value, first)),
  );
  const requestsOf = (some: Sampled[]): number => some.reduce((sum, { requests }) => sum + requests, 0);
  return { fields: movingFields(texts), unrounded: requestsOf(unrounded) / (requestsOf(texts) || 1) };
}

/** Undefined if that is too few to matter. */
export function describeUnrounded(share: number): string | undefined {
  if (share < 0.1) return undefined;
  return `${wholePercent(share)} of the requests hold a time that is not rounded. Each is then a new query, which no cache can ever serve. Round such times, to the day if you can.`;
}
