// Demand over a stretch of time: from the rollup for the slices that it holds, and the rest from the log.

import * as z from "zod";
import { literal } from "../../runtime/clickhouse.ts";
import { ROLLUP_INCOMPLETE } from "../../runtime/clickhouse-errors.ts";
import { ServiceError } from "../../runtime/errors.ts";
import { epochSeconds } from "../../runtime/time.ts";
import { ENTRIES, ENTRY, KIND, withHitsBySpeed } from "./entries.ts";
import type { Identity } from "./moving-dates.ts";
import { withMovingDates } from "./moving-dates.ts";
import { LOG_READ_SETTINGS } from "./query-log.ts";
import type { Reader } from "./reader.ts";
import { isAmong, isWanted } from "./reader.ts";
import { loggedVariants } from "./requests.ts";
import { rolledSlices } from "./roll.ts";
import { ROLLUP_KIND, ROLLUP_TABLE } from "./rollup-format.ts";
import { inSpans, SLICE, sealedSlices, spansOf } from "./spans.ts";

export interface Reading {
  /** The start of a slice, if it is to stop before now. */
  until?: number;
  identity?: Identity;
  /** The start of a slice. Before it, a slice that the rollup lacks is not read from the log, and counts as empty. */
  logFrom?: number;
}

/**
 * Rows that release 0.2.0 wrote may hold a string without its quotes. They are mended as they are read, since changing
 * them in place takes a grant that the functions' user does not have.
 */
const ROLLED_TEXT = "if(isValidJSON(query), query, toJSONString(query))";

/** Rows with no entries, for the texts of the variants whose counts meet `isCounted`. */
function rolledTexts(scope: string, isCounted: string): string {
  return `
    SELECT project_id, variant_id, shape_hash, ${ROLLED_TEXT}, [] FROM ${ROLLUP_TABLE}
    WHERE scope = ${literal(scope)} AND kind IN (${ROLLUP_KIND.text}, ${ROLLUP_KIND["repeated text"]}) AND slice = 0
      AND (project_id, variant_id) IN (SELECT project_id, variant_id FROM ${ROLLUP_TABLE} WHERE ${isCounted})`;
}

/**
 * SQL for a row of each variant from `from`, a whole hour, with the columns of `withMovingDates`. Unless the profile has
 * `dates`, `query` is empty for a variant that only the rollup has seen; `fetchTexts` gives those.
 */
export async function variantsSince(reader: Reader, from: number, now: Date, reading: Reading = {}): Promise<string> {
  const { until = Infinity, identity = "observed", logFrom = from } = reading;
  // Dates take every text. The rollup's are not kept by time, so for a few hours the log itself is the smaller read.
  const prefersLog = identity === "either" && reader.profile.dates.length > 0;
  const held = prefersLog ? new Set<number>() : await rolledSlices(reader, from);
  const sealed = sealedSlices(from, now).filter((slice) => slice < until);
  const { rolled, missing = [] } = Object.groupBy(sealed, (slice) => (held.has(slice) ? "rolled" : "missing"));
  let variants = loggedVariants(reader, [
    ...spansOf(missing.filter((slice) => slice >= logFrom)),
    [from + sealed.length * SLICE, Math.min(epochSeconds(now), until - 1)],
  ]);
  if (rolled) {
    const inRolled = `scope = ${literal(reader.scope)} AND ${inSpans("slice", spansOf(rolled))}`;
    const isCounted = `${inRolled} AND ${isWanted(reader)} AND kind IN (${Object.values(KIND).join()})`;
    variants = `
      SELECT project_id, variant_id, max(part.shape_hash) AS shape_hash, max(part.query) AS query, groupArrayArray(part.entries) AS entries
      FROM (
        ${variants}
        UNION ALL
        SELECT project_id, variant_id, shape_hash, '', CAST([(kind, first, last, requests, slowest_ms)], ${ENTRIES})
        FROM ${ROLLUP_TABLE} FINAL WHERE ${isCounted}
        ${reader.profile.dates.length ? `UNION ALL ${rolledTexts(reader.scope, isCounted)}` : ""}
        UNION ALL
        -- Gives no row, but throws if this replica lacks a slice, which would otherwise read as less demand.
        SELECT '', 0, 0, '', [] FROM (SELECT uniqExact(slice) AS found FROM ${ROLLUP_TABLE} WHERE ${inRolled} AND kind = ${ROLLUP_KIND.slice})
        WHERE throwIf(found != ${rolled.length}, 'the rollup is incomplete')
      ) AS part
      GROUP BY project_id, variant_id`;
  }
  return `
    SELECT *, arrayFilter(entry -> ${ENTRY.kind} != ${KIND.warm}, entries) AS by_users, arraySum(entry -> ${ENTRY.count}, by_users) AS requests,
      arrayFilter(entry -> ${ENTRY.kind} = ${KIND.warm}, entries) AS by_us, arrayFilter(entry -> ${ENTRY.kind} != ${KIND.hit}, entries) AS not_hits
    FROM (${withHitsBySpeed(reader.profile, withMovingDates(reader.profile, variants, identity))}) WHERE NOT ${isAmong([...reader.deleted, ...reader.blocklisted])}`;
}

export const SHAPE_ID = "lower(hex(shape_hash))";

/** The rollup's texts of these variants, which belong to the projects from `first` to `last`. Throws if one is missing. */
export async function fetchTexts(
  { clickhouse, scope }: Reader,
  ids: string[],
  first: string,
  last: string,
): Promise<Map<string, string>> {
  const texts = new Map<string, string>();
  for (const kind of [ROLLUP_KIND["repeated text"], ROLLUP_KIND.text]) {
    const wanted = ids.filter((id) => !texts.has(id));
    if (!wanted.length) break;
    const rows = clickhouse.stream(z.object({ id: z.string(), text: z.string() }), {
      sql: `
        SELECT toString(variant_id) AS id, ${ROLLED_TEXT} AS text FROM ${ROLLUP_TABLE}
        WHERE scope = ${literal(scope)} AND kind = ${kind} AND slice = 0 AND project_id BETWEEN ${literal(first)} AND ${literal(last)}
          AND variant_id IN (${wanted.map(BigInt).join()})`,
      seconds: 60,
      settings: LOG_READ_SETTINGS,
    });
    for await (const { id, text } of rows) texts.set(id, text);
  }
  if (ids.some((id) => !texts.has(id)))
    throw new ServiceError("ClickHouse", "the rollup is incomplete: it lacks a query's text", ROLLUP_INCOMPLETE);
  return texts;
}
