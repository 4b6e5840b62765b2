// All that is read to assess warming. The log is read once, and once more if it has dates that the profile does not list.

import { epochSeconds } from "../../runtime/time.ts";
import { readAnsweredTtl } from "../../warming/forecast/ttl/answers.ts";
import { readObservation } from "../../warming/forecast/ttl/observation.ts";
import { readChanges } from "../../warming/ingest/changes.ts";
import { type Funnel, traceFunnel } from "../../warming/ingest/funnel.ts";
import { connectQueryLog } from "../../warming/ingest/query-log.ts";
import { openReader } from "../../warming/ingest/reader.ts";
import { lookbackStart, type Span } from "../../warming/ingest/spans.ts";
import { readTrace, type Trace } from "../../warming/ingest/trace.ts";
import { asUntagged } from "../../warming/ingest/untagged.ts";
import { type Missed, readMissed } from "../../warming/payoff/missed.ts";
import { type DailyPayoff, PAYOFF_DAYS, readPayoff } from "../../warming/payoff/payoff.ts";
import { type Pass, readPasses } from "../../warming/payoff/totals.ts";
import { findCache } from "../../warming/replay/find-cache.ts";
import { longName } from "../../warming/settings.ts";
import { readWarmingFailures } from "../failures.ts";
import type { Topic } from "../outline.ts";
import { PAST_DAYS, startOfPastDays } from "../past-days.ts";
import { isGiven, type Subject } from "../subject.ts";
import { type Unestimated, unreadable } from "../unestimated.ts";
import { type Replayed, type ReplayQuestion, replayTrace } from "./replayed.ts";
import { withRealWarms } from "./week.ts";

export interface WarmingQuestion extends ReplayQuestion {
  /** How much of the log to replay. */
  days: number;
}

/** What the log shows. Either `replayed` or `unestimated` is there. */
interface OfLog {
  replayed?: Replayed;
  unestimated?: Unestimated;
  /** Where the log's rows went, if nothing would be selected. */
  funnel?: Funnel;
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

async function readLog(subject: Subject, question: WarmingQuestion, now: Date): Promise<OfLog> {
  const { host, db, settings, untagged, logEnd = now } = subject;
  const { days, hits, onWarm, progress } = question;
  const reader = asUntagged(await openReader(connectQueryLog(host.env), db, settings), untagged);
  const span: Span = [lookbackStart(days, logEnd), epochSeconds(logEnd)];
  progress("Reading the query log");
  const trace = await readTrace(reader, span, { keepsTexts: onWarm !== undefined });
  if (!trace.variants.length) {
    const funnel = await traceFunnel(reader, settings, logEnd, { days });
    return { funnel, unestimated: { reason: "The log has no request that counts." } };
  }

  // FRESH_SECONDS with --set asks what another TTL would do, and so goes before what the application's answers say.
  const answered = isGiven(subject, longName("FRESH_SECONDS")) ? null : await readAnsweredTtl(db);
  const projects = trace.variants.map(({ project_id }) => project_id);
  const changesOf = await readChanges(db, projects, logEnd, span[0]);
  const found = findCache(trace, settings, { stored: await readObservation(db), answered, changesOf }, hits);
  const withDates = (dates: string[]): Promise<Trace> =>
    readTrace({ ...reader, profile: { ...reader.profile, dates } }, span);
  const replayed = await replayTrace({ trace, found, withDates }, settings, question, now);
  return { replayed, funnel: replayed.limits.selectsNothing ? await traceFunnel(reader, settings, logEnd) : undefined };
}

/** More than `PAST_DAYS` can have, even with many manual ones. */
const MOST_PASSES = 10_000;

export async function findForWarming(subject: Subject, question: WarmingQuestion, now: Date): Promise<WarmingFindings> {
  const { host, db, settings, kind, has } = subject;
  const { replayed, ...ofLog }: OfLog = has.log
    ? await readLog(subject, question, now).catch((error) => ({
        unestimated: unreadable("The query log", error, settings.WARMING_ENABLED),
      }))
    : { unestimated: { reason: "No query log was given. Add --query-log FILE." } };
  const since = startOfPastDays(now);
  const passes = [
    ...(await readPasses(db, now, { limit: MOST_PASSES })),
    ...(await readPasses(db, now, { limit: MOST_PASSES, requested: true })),
  ].filter(({ started_at }) => started_at >= since);
  return {
    ...ofLog,
    replayed: replayed && { ...replayed, week: withRealWarms(replayed.week, passes, now) },
    failures: kind === "stage" ? await readWarmingFailures(host) : [],
    passes,
    payoff: await readPayoff(db, PAST_DAYS - 1, now),
    missed: (await readMissed(db, since))?.missed,
    recentPayoff: await readPayoff(db, PAYOFF_DAYS, now),
  };
}
