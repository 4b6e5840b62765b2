// The log, row by row, in one read. Whatever judges a log works from this alone, and asks ClickHouse nothing more.

import * as z from "zod";
import { literal } from "../../runtime/clickhouse.ts";
import { wholeNumber } from "../../runtime/json.ts";
import { DATE } from "../application/dates.ts";
import type { Profile } from "../application/profile.ts";
import { lifeDependsOnQuery } from "../application/profile.ts";
import { SHAPE_ID } from "./counts.ts";
import { PROJECT_DRAW, VARIANT_DRAW } from "./draws.ts";
import { streamWhole } from "./end-mark.ts";
import { ENTRY, KIND, withHitsBySpeed } from "./entries.ts";
import { withMovingDates } from "./moving-dates.ts";
import { MAX_READ_SECONDS } from "./query-log.ts";
import type { Reader } from "./reader.ts";
import { isAmong } from "./reader.ts";
import { loggedVariants } from "./requests.ts";
import type { Span } from "./spans.ts";
import type { Tenancy } from "./untagged.ts";
import { tenancyOf } from "./untagged.ts";

/** Past either of these, the log is sampled by project. A variant costs far more to rehearse than a request does. */
const MAX_ROWS = 1_000_000;
const MAX_VARIANTS = 30_000;
/** A longer text is not searched for dates that move. */
const MAX_DATED_BYTES = 16_384;

/** One query of the log: when it ended, which of `KIND` it was, and its duration, or 0 if that is unknown. */
export type TraceRow = [time: number, kind: number, ms: number];

export interface TracedVariant {
  project_id: string;
  shape_id: string;
  variant_id: string;
  /** JSON text. It is empty unless it holds a date, its life depends on it, or all texts were asked for. */
  query: string;
  /** If its dates move, the UTC day for which `query` has them. Otherwise 0. */
  dated_on: number;
  /** Its draw for the forecast's sample. */
  draw: number;
  /** In order of time. At least one is a user's. */
  rows: TraceRow[];
}

export interface Trace {
  profile: Profile;
  /** The end of the stretch that was read, in epoch seconds. */
  until: number;
  /** In the order in which the forecast's sample takes projects and their variants. */
  variants: TracedVariant[];
  /** The share of all users' requests that those have. It is 1 unless the log is sampled. */
  share: number;
  /** Sampled or not. */
  projects: number;
  /** The UTC days on which the log has a warm of ours. */
  warmed_days: number;
  /** Null for a log that is read by its tags. */
  untagged: Tenancy | null;
}

export function isOfUser([, kind]: TraceRow): boolean {
  return kind !== KIND.warm;
}

const row = z.object({
  project_id: z.string(),
  shape_id: z.string(),
  id: z.string(),
  draw: z.number(),
  text: z.string(),
  dated_on: z.int(),
  logged: z.array(z.tuple([z.int(), z.int(), z.int()])),
  asked: wholeNumber,
  /** These are of the whole log, and so the same in every row. `all_selects` also has the requests with no project. */
  all_asked: wholeNumber,
  all_selects: wholeNumber,
  all_projects: wholeNumber,
  warmed_days: wholeNumber,
});

function traceSql(reader: Reader, span: Span, keepsTexts: boolean): string {
  const { profile, untagged, blocklisted } = reader;
  const variants = loggedVariants(reader, [span], { keepsStrays: untagged !== undefined });
  const needsText =
    keepsTexts || lifeDependsOnQuery(profile)
      ? "1"
      : `length(query) <= ${MAX_DATED_BYTES} AND match(query, ${literal(DATE)})`;
  return `
    SELECT project_id, shape_id, id, draw, text, dated_on, logged, asked, all_asked, all_selects, all_projects, warmed_days FROM (
      SELECT project_id, ${SHAPE_ID} AS shape_id, toString(variant_id) AS id, ${VARIANT_DRAW} AS draw, if(${needsText}, query, '') AS text, dated_on,
        project_id != '' AS has_project, arraySort(arrayMap(entry -> (${ENTRY.first}, ${ENTRY.kind}, ${ENTRY.slowestMs}), entries)) AS logged,
        arrayCount(entry -> ${ENTRY.kind} != ${KIND.warm}, entries) AS selects, selects * has_project AS asked,
        sum(asked) OVER () AS all_asked, sum(selects) OVER () AS all_selects, uniqExactIf(project_id, asked > 0) OVER () AS all_projects,
        uniqExactArray(arrayMap(entry -> intDiv(${ENTRY.first}, 86400), arrayFilter(entry -> ${ENTRY.kind} = ${KIND.warm}, entries))) OVER () AS warmed_days,
        -- Whole projects are taken, in an order of chance, for as long as those before them are within the limits.
        sum(length(logged) * has_project) OVER up_to - sum(length(logged)) OVER own AS rows_before,
        sum(has_project) OVER up_to - count() OVER own AS variants_before
      FROM (${withHitsBySpeed(profile, withMovingDates(profile, variants, "observed"))}) WHERE NOT ${isAmong(blocklisted)}
      WINDOW up_to AS (ORDER BY cityHash64(project_id)), own AS (PARTITION BY project_id)
    )
    WHERE asked > 0 AND rows_before < ${MAX_ROWS} AND variants_before < ${MAX_VARIANTS}`;
}

/** From the log itself: the rollup does not keep each request. */
export async function readTrace(
  reader: Reader,
  span: Span,
  { keepsTexts = false, seconds = MAX_READ_SECONDS } = {},
): Promise<Trace> {
  const rows = streamWhole(reader.clickhouse, row, {
    name: "trace",
    sql: traceSql(reader, span, keepsTexts),
    empty: "'', '0', 0, '', 0, [], 0, 0, 0, 0, 0",
    orderBy: [`${PROJECT_DRAW} DESC`, "project_id", "toUInt64(id)"],
    seconds,
  });
  const variants: TracedVariant[] = [];
  let whole = { all_asked: 0, all_selects: 0, all_projects: 0, warmed_days: 0 };
  let sampled = 0;
  for await (const { project_id, shape_id, id, draw, text, dated_on, logged, asked, ...ofWhole } of rows) {
    variants.push({ project_id, shape_id, variant_id: id, query: text, dated_on, draw, rows: logged });
    sampled += asked;
    whole = ofWhole;
  }
  return {
    profile: reader.profile,
    until: span[1],
    variants,
    share: sampled / whole.all_asked || 1,
    projects: whole.all_projects,
    warmed_days: whole.warmed_days,
    untagged: reader.untagged && sampled ? tenancyOf(reader.untagged, whole.all_selects, whole.all_asked) : null,
  };
}
