// All that is read and worked out to assess warming. The log is read once, and once more if it has dates that move which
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
import { KIND } from "../../warming/ingest/demand.ts";
import type { Funnel } from "../../warming/ingest/funnel.ts";
import { traceFunnel } from "../../warming/ingest/funnel.ts";
import { connectQueryLog } from "../../warming/ingest/query-log.ts";
import { openReader } from "../../warming/ingest/reader.ts";
import type { Span } from "../../warming/ingest/spans.ts";
import { lookbackStart } from "../../warming/ingest/spans.ts";
import type { Trace } from "../../warming/ingest/trace.ts";
import { isOfUser, readTrace } from "../../warming/ingest/trace.ts";
import type { Tenancy } from "../../warming/ingest/untagged.ts";
import { asUntagged } from "../../warming/ingest/untagged.ts";
import type { Missed } from "../../warming/payoff/missed.ts";
import { readMissed } from "../../warming/payoff/missed.ts";
import type { DailyPayoff } from "../../warming/payoff/payoff.ts";
import { PAYOFF_DAYS, readPayoff } from "../../warming/payoff/payoff.ts";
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
import { readWarmingFailures } from "../failures.ts";
import type { Topic } from "../outline.ts";
import { PAST_DAYS, startOfPastDays } from "../past-days.ts";
import type { Subject } from "../subject.ts";
import { isGiven } from "../subject.ts";
import type { Unestimated } from "../unestimated.ts";
import { unreadable } from "../unestimated.ts";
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

/** Users' requests in the whole log, and the time from the first to its end. A sample is scaled up. */
export interface LogTotals {
  requests: number;
  projects: number;
  seconds: number;
  /** Of those that were computed. */
  query_seconds: number;
}

export interface Replayed {
  savings: LogSavings;
  ttls: Ttls;
  limits: LeftOutByLimits;
  logged: LogTotals;
}

/** What the log shows. Either `replayed` or `unestimated` is there. */
interface OfLog {
  replayed?: Replayed;
  unestimated?: Unestimated;
  /** Where the log's rows went, if nothing would be selected. */
  funnel?: Funnel;
  week?: Week;
}

export interface WarmingFindings extends OfLog {
  failures: Topic[];
  /** A stage's passes of the last `PAST_DAYS`, what they spared, and what users missed. */
  passes: Pass[];
  payoff: DailyPayoff;
  missed: Missed | undefined;
  /** The payoff of the days that `status` shows. */
  recentPayoff: DailyPayoff;
}

export function totalsOf({ variants, projects, share, until }: Trace): LogTotals {
  const rows = variants.flatMap((variant) => variant.rows.filter(isOfUser));
  const computedMs = rows.reduce((sum, [, kind, ms]) => (kind === KIND.computed ? sum + ms : sum), 0);
  return {
    requests: Math.round(rows.length / share),
    projects,
    seconds: until - rows.reduce((first, [time]) => Math.min(first, time), until),
    query_seconds: computedMs / SECOND / share,
  };
}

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
  if (!trace.variants.length) {
    const funnel = await traceFunnel(reader, settings, logEnd, { days });
    return { funnel, unestimated: { reason: "The log has no request that counts." } };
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
  return { replayed: { savings, ttls: found.ttls, limits, logged: totalsOf(trace) }, funnel, week };
}

export async function findForWarming(subject: Subject, question: WarmingQuestion, now: Date): Promise<WarmingFindings> {
  const { host, db, settings, kind, has } = subject;
  const ofLog: OfLog = has.log
    ? await readLog(subject, question, now).catch((error) => ({
        unestimated: unreadable("The query log", error, settings.WARMING_ENABLED),
      }))
    : { unestimated: { reason: "No query log was given. Add --query-log FILE." } };
  const since = startOfPastDays(now);
  const limit = 10_000;
  const passes = [
    ...(await readPasses(db, now, { limit })),
    ...(await readPasses(db, now, { limit, requested: true })),
  ].filter(({ started_at }) => started_at >= since);
  return {
    ...ofLog,
    week: ofLog.week && withRealWarms(ofLog.week, passes, now),
    failures: kind === "stage" ? await readWarmingFailures(host) : [],
    passes,
    payoff: await readPayoff(db, PAST_DAYS - 1, now),
    missed: (await readMissed(db, since))?.missed,
    recentPayoff: await readPayoff(db, PAYOFF_DAYS, now),
  };
}
