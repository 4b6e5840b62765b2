// All that is read and worked out to judge warming. The log is read once, and once more if it has dates that move which
// the profile does not list. Everything else follows from that trace.

import { epochSeconds, SECOND } from "../../runtime/time.ts";
import { moveDates } from "../../warming/application/dates.ts";
import { isWithin } from "../../warming/application/paths.ts";
import { dayOf } from "../../warming/forecast/history.ts";
import { readAnsweredTtl } from "../../warming/forecast/ttl/answers.ts";
import { readObservation } from "../../warming/forecast/ttl/observation.ts";
import type { Ttls } from "../../warming/forecast/ttl/ttls.ts";
import { readChanges } from "../../warming/ingest/changes.ts";
import { movingFields, unroundedShare } from "../../warming/ingest/date-fields.ts";
import type { Funnel } from "../../warming/ingest/funnel.ts";
import { traceFunnel } from "../../warming/ingest/funnel.ts";
import { connectQueryLog } from "../../warming/ingest/query-log.ts";
import { openReader } from "../../warming/ingest/reader.ts";
import type { Span } from "../../warming/ingest/spans.ts";
import { lookbackStart } from "../../warming/ingest/spans.ts";
import { readTrace } from "../../warming/ingest/trace.ts";
import type { Tenancy } from "../../warming/ingest/untagged.ts";
import { asUntagged } from "../../warming/ingest/untagged.ts";
import type { DailyPayoff, Misses } from "../../warming/payoff/payoff.ts";
import { PAYOFF_DAYS, readMisses, readPayoff } from "../../warming/payoff/payoff.ts";
import type { Pass } from "../../warming/payoff/totals.ts";
import { readPasses } from "../../warming/payoff/totals.ts";
import type { LoggedVariant } from "../../warming/replay/cache-model.ts";
import type { Hits } from "../../warming/replay/find-cache.ts";
import { findCache } from "../../warming/replay/find-cache.ts";
import type { LeftOutByLimits } from "../../warming/replay/left-out.ts";
import { leftOutByLimits } from "../../warming/replay/left-out.ts";
import { replayOf } from "../../warming/replay/replay.ts";
import type { Shares, WarmingSavings } from "../../warming/replay/savings.ts";
import { measureSavings, measureShares } from "../../warming/replay/savings.ts";
import { userName } from "../../warming/settings.ts";
import type { Subject } from "../subject.ts";
import { isGiven } from "../subject.ts";
import type { Unjudged } from "../verdict.ts";
import { PAST_DAYS, startOfPastDays, unjudgedBy } from "../verdict.ts";
import { caveatsOf } from "./caveats.ts";
import type { Week } from "./week.ts";
import { countIn, emptyWeek, withRealWarms } from "./week.ts";

export interface WarmingQuestion {
  /** How much of the log to replay. */
  days: number;
  hits?: Hits;
  /** Hears of each warm of the policy in force, with the text that would be sent. */
  onWarm?(warm: { time: Date; project_id: string; query: string }): void;
  progress(text: string): void;
}

/** The savings, with what the texts of the queries mean for them. */
export interface LogSavings extends WarmingSavings {
  notes: string[];
  /** The paths in the query whose dates move, whether or not the profile lists them. */
  date_fields: string[];
  /** What would be saved if the profile listed them all. Null if it does. */
  with_dates: Shares | null;
  /** The share of the requests that hold a time which is not rounded. */
  unrounded_share: number;
  untagged: Tenancy | null;
}

/** What the log shows. Either `replayed` or `unjudged` is there. */
interface OfLog {
  replayed?: { savings: LogSavings; limits: LeftOutByLimits };
  unjudged?: Unjudged;
  /** Absent if the log was not read. */
  ttls?: Ttls;
  /** Where the log's rows went, if nothing would be selected. */
  funnel?: Funnel;
  week?: Week;
}

export interface WarmingFindings extends OfLog {
  /** What a stage's passes earned in the last `PAST_DAYS`, and in the days that `status` shows. */
  payoff: DailyPayoff;
  recentPayoff: DailyPayoff;
  misses: Misses;
  passes: Pass[];
}

const NO_LOG: Unjudged = {
  reason: "No query log was given. To see what warming would save, add --query-log FILE.",
  advice: { kind: "learn", text: "Give it your query log, as a file with --query-log or through CLICKHOUSE_URL." },
};

async function readLog(subject: Subject, question: WarmingQuestion, now: Date): Promise<OfLog> {
  const { host, db, settings, untagged, logEnd = now } = subject;
  const { days, hits, onWarm, progress } = question;
  const reader = asUntagged(await openReader(connectQueryLog(host.env), db, settings), untagged);
  const span: Span = [lookbackStart(days, logEnd), epochSeconds(logEnd)];
  progress("Reading the query log");
  const trace = await readTrace(reader, span, { keepsTexts: onWarm !== undefined });
  // FRESH_SECONDS with --set asks what another TTL would do, and so goes before what the application's answers say.
  const answered = isGiven(subject, userName("FRESH_SECONDS")) ? null : await readAnsweredTtl(db);
  const changesOf = await readChanges(
    db,
    trace.variants.map(({ project_id }) => project_id),
    logEnd,
    span[0],
  );
  const found = findCache(trace, settings, { stored: await readObservation(db), answered, changesOf }, hits);
  const { ttls } = found;
  if (!trace.variants.length) {
    const funnel = await traceFunnel(reader, settings, logEnd, { days });
    const reason = "The log has no request that counts, so warming is not judged.";
    return { ttls, funnel, unjudged: { reason, advice: { kind: "learn", text: funnel.advice } } };
  }

  const replay = replayOf(trace, found, settings, hits);
  const week = emptyWeek();
  for (const { requests } of replay.log)
    for (const { time } of requests) if (time >= replay.from) countIn(week.requests, time);
  function noteWarm(time: number, { project_id, query, dated_on }: LoggedVariant): void {
    countIn(week.warms, time);
    onWarm?.({
      time: new Date(time * SECOND),
      project_id,
      query: moveDates(query, trace.profile.dates, dated_on, dayOf(time)),
    });
  }
  const measured = await measureSavings({ trace, found, replay }, settings, { progress, onWarm: noteWarm });

  const date_fields = untagged ? [] : movingFields(trace);
  const listed = reader.profile.dates;
  const unlisted = date_fields.filter((field) => !listed.some((path) => isWithin(field, path)));
  let with_dates: Shares | null = null;
  if (unlisted.length) {
    const dated = await readTrace({ ...reader, profile: { ...reader.profile, dates: [...listed, ...unlisted] } }, span);
    with_dates = await measureShares(replayOf(dated, found, settings, hits), settings, { progress });
  }

  const limits = await leftOutByLimits(trace, settings);
  const notes = caveatsOf(measured, { trace, replay, settings, now });
  const savings = {
    ...measured,
    notes,
    date_fields,
    with_dates,
    unrounded_share: unroundedShare(trace),
    untagged: trace.untagged,
  };
  const funnel = limits.selected_shapes ? undefined : await traceFunnel(reader, settings, logEnd);
  return { replayed: { savings, limits }, ttls, funnel, week };
}

export async function findForWarming(subject: Subject, question: WarmingQuestion, now: Date): Promise<WarmingFindings> {
  const { db, settings, has } = subject;
  const ofLog: OfLog = has.log
    ? await readLog(subject, question, now).catch((error) => ({
        unjudged: unjudgedBy(error, "Warming", settings.WARMING_ENABLED),
      }))
    : { unjudged: NO_LOG };
  const since = startOfPastDays(now);
  const passes = (await readPasses(db, now, { limit: 10_000 })).filter(({ started_at }) => started_at >= since);
  return {
    ...ofLog,
    week: ofLog.week && withRealWarms(ofLog.week, passes, now),
    passes,
    payoff: await readPayoff(db, PAST_DAYS - 1, now),
    recentPayoff: await readPayoff(db, PAYOFF_DAYS, now),
    misses: await readMisses(db, PAST_DAYS - 1, now),
  };
}
