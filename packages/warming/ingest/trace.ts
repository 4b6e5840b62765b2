// The log, request by request, in one read. Whatever judges a log works from this alone, and asks ClickHouse nothing more.

import * as z from "zod";
import { literal, tupleFields } from "../../runtime/clickhouse-sql.ts";
import { wholeNumber } from "../../runtime/json.ts";
import { HOLE } from "../application/dates.ts";
import type { Profile } from "../application/profile.ts";
import { ttlDependsOnQuery } from "../application/profile.ts";
import { variantDraw } from "../forecast/sample.ts";
import type { TextRow } from "./answer.ts";
import { byProject, byText, flawsAmong, streamTexts, textRow } from "./answer.ts";
import type { ProjectDemand } from "./demand.ts";
import { KIND } from "./demand.ts";
import type { FlawCounts } from "./flaws.ts";
import { MAX_READ_SECONDS } from "./query-log.ts";
import type { Reader } from "./reader.ts";
import { ENTRY, loggedQueries } from "./requests.ts";
import type { Span } from "./spans.ts";
import type { Tenancy } from "./untagged.ts";
import { tenancyOf } from "./untagged.ts";
import { queryOf, variantsOf } from "./variants.ts";

/** Past either of these, the log is sampled by project. A variant costs far more to replay than a request does. */
const MAX_ROWS = 1_000_000;
const MAX_VARIANTS = 30_000;
/** A longer text is not searched for dates that the profile does not list. */
const MAX_DATED_BYTES = 16_384;

/** One query of the log: when it ended, which of `KIND` it was, and its duration, or 0 if that is unknown. */
export type TraceRow = [time: number, kind: number, ms: number];

export interface TracedVariant {
  project_id: string;
  shape_id: string;
  variant_id: string;
  /** JSON text. It is empty unless it holds a date, its TTL depends on it, or all texts were asked for. */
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
  /** By project, in the order in which the store gives them. */
  variants: TracedVariant[];
  /** The share of all users' requests that those have. It is 1 unless the log is sampled. */
  share: number;
  /** Sampled or not. */
  projects: number;
  /** The UTC days on which the log has a warm of ours. */
  warmed_days: number;
  flaws: FlawCounts;
  /** Null for a log that is read by its tags. */
  untagged: Tenancy | null;
}

export function isOfUser([, kind]: TraceRow): boolean {
  return kind !== KIND.warm;
}

const QUERY = tupleFields("query", ["variantId", "shapeId", "dates", "entries"]);

/** Adds the column `whole`, which is the same in every row: the whole log's requests, projects and days with a warm. */
function traceSql(reader: Reader, span: Span, keepsTexts: boolean): string {
  const { profile } = reader;
  const isShort = profile.dates.length ? "1" : `length(text) <= ${MAX_DATED_BYTES}`;
  const needsText = keepsTexts || ttlDependsOnQuery(profile) ? "1" : `${isShort} AND position(text, ${literal(HOLE)})`;
  const warms = `arrayFilter(entry -> ${ENTRY.kind} = ${KIND.warm}, logged)`;
  return `
    SELECT project_id, flaw, text_id, needed AS text, queries, whole FROM (
      SELECT project_id, flaw, text_id, if(${needsText}, text, '') AS needed, queries,
        if(flaw = '', arrayFlatten(arrayMap(query -> ${QUERY.entries}, queries)), []) AS logged, length(logged) - length(${warms}) AS asked,
        [
          toUInt64(sum(asked) OVER ()),
          uniqExactIf(project_id, asked > 0) OVER (),
          uniqExactArray(arrayMap(entry -> intDiv(${ENTRY.time}, 86400), ${warms})) OVER ()
        ] AS whole,
        -- Whole projects are taken, in a pseudo-random order, for as long as those before them are within the limit.
        sum(length(logged)) OVER (ORDER BY cityHash64(project_id)) - sum(length(logged)) OVER (PARTITION BY project_id) AS rows_before
      FROM (${byText(loggedQueries(reader, [span], "request"))})
    )
    WHERE flaw != '' OR rows_before < ${MAX_ROWS}`;
}

function tracedVariants(project: ProjectDemand, { dates }: Profile): TracedVariant[] {
  const traced = variantsOf(project, dates).map((variant) => ({
    project_id: project.project_id,
    shape_id: variant.shape_id,
    variant_id: variant.variant_id,
    query: queryOf(variant, project.texts),
    dated_on: variant.dated_on,
    draw: variantDraw(variant.variant_id),
    rows: variant.entries.map(({ first, kind, ms }): TraceRow => [first, kind, ms]),
  }));
  return traced.filter(({ rows }) => rows.some(isOfUser));
}

/** From the log itself, since the store does not keep the time of each request. */
export async function readTrace(
  reader: Reader,
  span: Span,
  { keepsTexts = false, seconds = MAX_READ_SECONDS } = {},
): Promise<Trace> {
  let whole: number[] = [];
  async function* rows(): AsyncGenerator<TextRow> {
    const statement = { name: "trace", sql: traceSql(reader, span, keepsTexts), addsColumn: true, seconds };
    for await (const row of streamTexts(
      reader.clickhouse,
      textRow.extend({ whole: z.array(wholeNumber) }),
      statement,
    )) {
      whole = row.whole;
      yield row;
    }
  }

  const flawed: TextRow[] = [];
  const variants: TracedVariant[] = [];
  for await (const project of byProject(rows(), (row) => flawed.push(row))) {
    for (const variant of tracedVariants(project, reader.profile)) variants.push(variant);
    if (variants.length >= MAX_VARIANTS) break;
  }

  const [requests = 0, projects = 0, warmed_days = 0] = whole;
  const sampled = variants.reduce((sum, variant) => sum + variant.rows.filter(isOfUser).length, 0);
  const { no_project = 0, ...flaws } = flawsAmong(flawed);
  return {
    profile: reader.profile,
    until: span[1],
    variants: variants.sort((a, b) => Buffer.compare(Buffer.from(a.project_id), Buffer.from(b.project_id))),
    share: sampled / requests || 1,
    projects,
    warmed_days,
    flaws,
    untagged: reader.untagged && sampled ? tenancyOf(reader.untagged, requests + no_project, requests) : null,
  };
}
