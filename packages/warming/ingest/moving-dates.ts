// Joins the texts that differ only in dates that move into one variant. The log and the rollup know only exact texts,
// and this is done as they are read. So a profile that gains `dates` keeps all of its history.

import { literal } from "../../runtime/clickhouse.ts";
import { DATE, MOST_DAYS_AWAY } from "../application/dates.ts";
import { keysOf } from "../application/paths.ts";
import type { Profile } from "../application/profile.ts";
import { ENTRY, KIND } from "./entries.ts";

/**
 * `observed` gives each request one variant. Its dates move if the project sent dates that stood as far from the day of
 * asking on at least two days, and on no fewer than it sent this very text. Otherwise they are a fixed range.
 *
 * A read of a few hours cannot observe that. So `either` gives each request under both of the ids that it may have.
 */
export type Identity = "observed" | "either";

/** A text with more dates than this is taken as it stands. The work on a text grows with its dates times its length. */
const MOST_DATES = 32;

/** A number in a path is a place in a list, which ClickHouse counts from 1. */
function rawAt(path: string): string {
  const keys = keysOf(path).map((key) => (/^\d{1,9}$/.test(key) ? String(Number(key) + 1) : literal(key)));
  return `JSONExtractRaw(text, ${keys.join(", ")})`;
}

/** A row for each exact text and UTC day on which it was sent. `moving_id` is 0 if its dates cannot move. */
function eachDay({ dates }: Profile, variants: string): string {
  const listedValues = `arrayStringConcat(['', ${dates.map(rawAt).join(", ")}], ':')`;
  return `
    SELECT project_id, exact_id, shape_hash, query, day,
      arrayFilter(entry -> intDiv(${ENTRY.first}, 86400) = day, all_entries) AS of_day,
      -- How much each number grows in a day. It is 0 for a date that is not listed, or is too far away to be one that moves.
      arrayMap(
        (date, number, step, asked_on) -> if(has(listed, date) AND abs(intDiv(number, step) - asked_on) <= ${MOST_DAYS_AWAY}, step, 0),
        found, numbers, steps, arrayWithConstant(length(found), day)
      ) AS units,
      if(can_move AND arraySum(units) > 0, sipHash64(project_id, undated, units, arrayMap((number, unit) -> number - day * unit, numbers, units)), 0) AS moving_id
    FROM (
      SELECT project_id, variant_id AS exact_id, shape_hash, query, entries AS all_entries, JSONExtractRaw(query) AS text,
        arraySlice(extractAll(text, ${literal(DATE)}), 1, ${MOST_DATES + 1}) AS found,
        extractAll(${listedValues}, ${literal(DATE)}) AS listed,
        -- If one of its dates also stands where the profile does not list it, that one would not be moved with the rest.
        notEmpty(listed) AND length(found) <= ${MOST_DATES} AND arrayCount(date -> has(listed, date), found) = length(listed) AS can_move,
        sipHash64(replaceRegexpAll(text, ${literal(DATE)}, '?')) AS undated,
        -- A day, with or without hyphens, becomes its number. An epoch stays in its own unit, which its length tells.
        arrayMap(date -> if(date LIKE '%-%' OR length(date) = 8, toInt64(toDate32OrZero(date)), toInt64OrZero(date)), found) AS numbers,
        arrayMap(date -> toInt64(if(date LIKE '%-%' OR length(date) = 8, 1, 86400 * intExp10(greatest(length(date), 10) - 10))), found) AS steps
      FROM (${variants})
    )
    ARRAY JOIN arrayDistinct(arrayMap(entry -> intDiv(${ENTRY.first}, 86400), all_entries)) AS day`;
}

/**
 * Takes rows with the columns of `loggedVariants`, and adds `dated_on`. For a variant whose dates move, that is the UTC
 * day on which its `query` was sent. For any other it is 0. With no `dates` in the profile, it changes nothing.
 */
export function withMovingDates(profile: Profile, variants: string, identity: Identity): string {
  if (!profile.dates.length) return variants;
  const daysAsked = (id: string): string =>
    `countIf(arrayExists(entry -> ${ENTRY.kind} != ${KIND.warm}, of_day)) OVER (PARTITION BY ${id})`;
  const decided =
    identity === "observed"
      ? `SELECT *, moving_id != 0 AND ${daysAsked("moving_id")} >= greatest(${daysAsked("exact_id")}, 2) AS moves FROM (${eachDay(profile, variants)})`
      : `SELECT *, moves FROM (${eachDay(profile, variants)}) ARRAY JOIN if(moving_id != 0, [0, 1], [0]) AS moves`;
  return `
    SELECT project_id, if(moves, moving_id, exact_id) AS variant_id, argMax(days.shape_hash, day) AS shape_hash,
      argMax(days.query, day) AS query, groupArrayArray(of_day) AS entries, max(if(moves, day, 0)) AS dated_on
    FROM (${decided}) AS days
    GROUP BY project_id, variant_id`;
}
