// Users' requests, one by one, for a rehearsal.
import * as z from "zod";
import { wholeNumber } from "../../runtime/json.ts";
import { epochSeconds, SECOND } from "../../runtime/time.ts";
import { lifeDependsOnQuery, lifeOf } from "../application/life.ts";
import { SHAPE_ID } from "../demand/counts.ts";
import { PROJECT_DRAW, VARIANT_DRAW } from "../demand/draws.ts";
import { KIND } from "../demand/entries.ts";
import { untilEndMark } from "../demand/histories.ts";
import { LOG_READ_SETTINGS, MAX_READ_SECONDS } from "../demand/query-log.ts";
import type { Reader } from "../demand/reader.ts";
import { isAmong } from "../demand/reader.ts";
import { loggedVariants } from "../demand/requests.ts";
import type { Span } from "../demand/spans.ts";
import type { WarmingSettings } from "../settings.ts";
import type { LoggedVariant } from "./cache-model.ts";

/** Past either of these, the log is sampled by project. A variant costs far more to rehearse than a request does. */
const MAX_REQUESTS = 1_000_000;
const MAX_VARIANTS = 60_000;

export interface LoggedRequests {
  /** In the order in which the forecast's sample takes projects and their variants. */
  variants: LoggedVariant[];
  /** Of all projects, sampled or not. */
  requests: number;
  projects: number;
  has_hits: boolean;
  has_warms: boolean;
}

const row = z.object({
  project_id: z.string(),
  shape_id: z.string(),
  id: z.string(),
  draw: z.number(),
  text: z.string(),
  asked: z.array(z.tuple([z.int(), z.int()])),
  all_requests: wholeNumber,
  all_projects: wholeNumber,
  has_hits: z.number(),
  has_warms: z.number(),
});

export async function readRequests(
  reader: Reader,
  settings: WarmingSettings,
  span: Span,
  keepTexts: boolean,
): Promise<LoggedRequests> {
  const withTexts = keepTexts || lifeDependsOnQuery(reader.profile, settings);
  const has = (kind: number): string => `max(arrayExists(entry -> entry.1 = ${kind}, entries)) OVER ()`;
  const rows = reader.clickhouse.stream(row, {
    sql: `
      SELECT * FROM (
        SELECT project_id, shape_id, id, draw, text, asked, all_requests, all_projects, has_hits, has_warms FROM (
          SELECT project_id, ${SHAPE_ID} AS shape_id, toString(variant_id) AS id, ${VARIANT_DRAW} AS draw, ${withTexts ? "query" : "''"} AS text,
            arraySort(arrayMap(entry -> (entry.2, if(entry.1 = ${KIND.hit}, 0, entry.5)), arrayFilter(entry -> entry.1 != ${KIND.warm}, entries))) AS asked,
            sum(length(asked)) OVER () AS all_requests, uniqExactIf(project_id, notEmpty(asked)) OVER () AS all_projects,
            ${has(KIND.hit)} AS has_hits, ${has(KIND.warm)} AS has_warms,
            -- Whole projects are taken, in an order of chance, for as long as those before them are within the limits.
            sum(length(asked)) OVER up_to - sum(length(asked)) OVER own AS requests_before, count() OVER up_to - count() OVER own AS variants_before
          FROM (${loggedVariants(reader, [span])}) WHERE NOT ${isAmong(reader.blocklisted)}
          WINDOW up_to AS (ORDER BY cityHash64(project_id)), own AS (PARTITION BY project_id)
        )
        WHERE notEmpty(asked) AND requests_before < ${MAX_REQUESTS} AND variants_before < ${MAX_VARIANTS}
        UNION ALL
        SELECT '', '', '0', 0, '', [], 0, 0, 0, 0
      )
      ORDER BY project_id = '', ${PROJECT_DRAW} DESC, project_id, toUInt64(id)`,
    seconds: MAX_READ_SECONDS,
    settings: LOG_READ_SETTINGS,
  });
  const found: LoggedRequests = { variants: [], requests: 0, projects: 0, has_hits: false, has_warms: false };
  for await (const { project_id, shape_id, id, draw, text, asked, ...all } of untilEndMark(rows)) {
    const life = lifeOf(reader.profile, settings, project_id, text);
    found.variants.push({
      project_id,
      shape_id,
      variant_id: id,
      query: keepTexts ? text : "",
      life,
      draw,
      requests: asked,
    });
    Object.assign(found, {
      requests: all.all_requests,
      projects: all.all_projects,
      has_hits: all.has_hits > 0,
      has_warms: all.has_warms > 0,
    });
  }
  return found;
}

/** The time of the log's last row up to `now`, or undefined if there is none. */
export async function lastLogged(reader: Reader, now: Date): Promise<Date | undefined> {
  const { last } = await reader.clickhouse.one(z.object({ last: z.int() }), {
    sql: `SELECT toUnixTimestamp(max(event_time)) AS last FROM ${reader.source} WHERE event_time <= ${epochSeconds(now)}`,
    seconds: 60,
    settings: LOG_READ_SETTINGS,
  });
  return last ? new Date(last * SECOND) : undefined;
}
