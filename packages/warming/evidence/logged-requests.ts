// Users' requests, one by one, for a rehearsal.
import * as z from "zod";
import { wholeNumber } from "../../runtime/json.ts";
import { epochSeconds, SECOND } from "../../runtime/time.ts";
import { SHAPE_ID } from "../demand/counts.ts";
import { PROJECT_DRAW, VARIANT_DRAW } from "../demand/draws.ts";
import { streamWhole } from "../demand/end-mark.ts";
import { ENTRY, KIND, withHitsBySpeed } from "../demand/entries.ts";
import { withMovingDates } from "../demand/moving-dates.ts";
import { LOG_READ_SETTINGS, MAX_READ_SECONDS } from "../demand/query-log.ts";
import type { Reader } from "../demand/reader.ts";
import { isAmong } from "../demand/reader.ts";
import { loggedVariants } from "../demand/requests.ts";
import type { Span } from "../demand/spans.ts";
import { SURE_SHARE_OF_LIFE, servesUntil, UNKNOWN_COST_MS } from "../forecast/history.ts";
import { lifeDependsOnQuery } from "../lives/entries.ts";
import type { Lives } from "../lives/lives.ts";
import { lifeOf } from "../lives/lives.ts";
import type { LoggedRequest, LoggedVariant } from "./cache-model.ts";

/** Past either of these, the log is sampled by project. A variant costs far more to rehearse than a request does. */
const MAX_ROWS = 1_000_000;
const MAX_VARIANTS = 30_000;
/** A query that starts this soon after its twin has ended is part of the same request. The log has whole seconds. */
const TWIN_SECONDS = 2;
/** Or a poller that hardly pauses would make one request a day. */
const LONGEST_REQUEST_MS = 60_000;

export interface LoggedRequests {
  /** In the order in which the forecast's sample takes projects and their variants. */
  variants: LoggedVariant[];
  /** The share of all users' requests that those have. It is 1 unless the log is sampled. */
  share: number;
  /** Sampled or not. */
  projects: number;
  /** The UTC days on which the log has a warm of ours. */
  warmed_days: number;
  /** The variants of which no row has a duration. */
  untimed: number;
}

const loggedRow = z.tuple([z.int(), z.int(), z.int()]);
type LoggedRow = [time: number, kind: number, ms: number];

const row = z.object({
  project_id: z.string(),
  shape_id: z.string(),
  id: z.string(),
  draw: z.number(),
  text: z.string(),
  dated_on: z.int(),
  logged: z.array(loggedRow),
  asked: wholeNumber,
  all_asked: wholeNumber,
  all_projects: wholeNumber,
  warmed_days: wholeNumber,
});

/** A variant's rows in order of time, with each computation of several queries made one. */
function joinTwins(rows: LoggedRow[]): LoggedRow[] {
  const joined: LoggedRow[] = [];
  for (const [time, kind, ms] of rows) {
    const last = joined.at(-1) ?? [-Infinity, kind, 0];
    const pause = time - ms / SECOND - last[0];
    // Further back than the log's rounding explains, the two ran side by side, and are two people's.
    const isTwin = kind === last[1] && kind !== KIND.hit && ms > 0 && pause > -1 && pause < TWIN_SECONDS;
    if (isTwin && last[2] + ms <= LONGEST_REQUEST_MS) joined[joined.length - 1] = [time, kind, last[2] + ms];
    else joined.push([time, kind, ms]);
  }
  return joined;
}

/** `shownLife` is the life that the log shows, or 0 if it shows none. */
function requestsOf(rows: LoggedRow[], shownLife: number, moves: boolean): LoggedRequest[] {
  const requests: LoggedRequest[] = [];
  const joined = joinTwins(rows);
  // A hit would have cost what the last computation did, ours included, or else the first.
  let cost = joined.find(([, kind, ms]) => kind !== KIND.hit && ms)?.[2] ?? UNKNOWN_COST_MS;
  let computedAt = -Infinity;
  for (const [time, kind, ms] of joined) {
    const wasComputed = kind !== KIND.hit;
    if (wasComputed) cost = ms || cost;
    const isForced = wasComputed && time < servesUntil(computedAt, SURE_SHARE_OF_LIFE * shownLife, moves);
    if (kind !== KIND.warm) requests.push({ time, ms: cost, wasComputed, isForced });
    if (wasComputed) computedAt = time;
  }
  return requests;
}

export interface LogQuestion {
  span: Span;
  lives: Lives;
  keepTexts: boolean;
  /** Where the log cannot tell, it is taken to hold every request, and not only a cache's misses. */
  isTakenAsWhole: boolean;
}

export async function readRequests(reader: Reader, question: LogQuestion): Promise<LoggedRequests> {
  const { span, lives, keepTexts, isTakenAsWhole } = question;
  const withTexts = keepTexts || lifeDependsOnQuery(reader.profile);
  const rows = streamWhole(reader.clickhouse, row, {
    sql: `
      SELECT project_id, shape_id, id, draw, text, dated_on, logged, asked, all_asked, all_projects, warmed_days FROM (
        SELECT project_id, ${SHAPE_ID} AS shape_id, toString(variant_id) AS id, ${VARIANT_DRAW} AS draw, ${withTexts ? "query" : "''"} AS text, dated_on,
          arraySort(arrayMap(entry -> (${ENTRY.first}, ${ENTRY.kind}, ${ENTRY.slowestMs}), entries)) AS logged, arrayCount(entry -> ${ENTRY.kind} != ${KIND.warm}, entries) AS asked,
          sum(asked) OVER () AS all_asked, uniqExactIf(project_id, asked > 0) OVER () AS all_projects,
          uniqExactArray(arrayMap(entry -> intDiv(${ENTRY.first}, 86400), arrayFilter(entry -> ${ENTRY.kind} = ${KIND.warm}, entries))) OVER () AS warmed_days,
          -- Whole projects are taken, in an order of chance, for as long as those before them are within the limits.
          sum(length(logged)) OVER up_to - sum(length(logged)) OVER own AS rows_before, count() OVER up_to - count() OVER own AS variants_before
        FROM (${withHitsBySpeed(reader.profile, withMovingDates(reader.profile, loggedVariants(reader, [span]), "observed"))}) WHERE NOT ${isAmong(reader.blocklisted)}
        WINDOW up_to AS (ORDER BY cityHash64(project_id)), own AS (PARTITION BY project_id)
      )
      WHERE asked > 0 AND rows_before < ${MAX_ROWS} AND variants_before < ${MAX_VARIANTS}`,
    empty: "'', '0', 0, '', 0, [], 0, 0, 0, 0",
    orderBy: [`${PROJECT_DRAW} DESC`, "project_id", "toUInt64(id)"],
    seconds: MAX_READ_SECONDS,
  });

  const found: LoggedRequests = { variants: [], share: 1, projects: 0, warmed_days: 0, untimed: 0 };
  let sampled = 0;
  for await (const { project_id, shape_id, id, draw, text, dated_on, logged, asked, ...all } of rows) {
    const ofEntry = lifeOf(lives, project_id, text);
    const { life_seconds, log_shows } = ofEntry.entry === lives.usual.entry ? lives.usual : ofEntry;
    const logLife = log_shows ?? (isTakenAsWhole ? 0 : life_seconds);
    found.variants.push({
      project_id,
      shape_id,
      variant_id: id,
      query: keepTexts ? text : "",
      dated_on,
      life: life_seconds,
      hides: lives.logs_hits ? 0 : logLife,
      draw,
      requests: requestsOf(logged, log_shows ?? 0, dated_on > 0),
    });
    sampled += asked;
    if (logged.every(([, kind, ms]) => kind === KIND.hit || !ms)) found.untimed++;
    Object.assign(found, { share: sampled / all.all_asked, projects: all.all_projects, warmed_days: all.warmed_days });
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
