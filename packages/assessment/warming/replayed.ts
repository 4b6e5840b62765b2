// From the log's requests to every figure that a replay of them gives. Nothing here reads a store.

import { SECOND } from "../../runtime/time.ts";
import { moveDates } from "../../warming/application/dates.ts";
import { isWithin } from "../../warming/application/paths.ts";
import { dayOf } from "../../warming/forecast/history.ts";
import type { Ttls } from "../../warming/forecast/ttl/ttls.ts";
import { movingFields, unroundedShare } from "../../warming/ingest/date-fields.ts";
import { KIND } from "../../warming/ingest/demand.ts";
import { isOfUser, type Trace } from "../../warming/ingest/trace.ts";
import type { Tenancy } from "../../warming/ingest/untagged.ts";
import type { LoggedVariant } from "../../warming/replay/cache-model.ts";
import type { FoundCache, Hits } from "../../warming/replay/find-cache.ts";
import { type LeftOutByLimits, leftOutByLimits } from "../../warming/replay/left-out.ts";
import { replayOf } from "../../warming/replay/replay.ts";
import { measureSavings, measureShares, type Shares, type WarmingSavings } from "../../warming/replay/savings.ts";
import type { WarmingSettings } from "../../warming/settings.ts";
import { caveatsOf } from "./caveats.ts";
import { countIn, emptyWeek, type Week } from "./week.ts";

export interface ReplayQuestion {
  hits?: Hits;
  /** Hears of each warm of the policy in force, with the text that would be sent. */
  onWarm?(warm: { time: Date; project_id: string; query: string }): void;
  progress(text: string): void;
}

interface ReadLog {
  trace: Trace;
  found: FoundCache;
  /** Reads the log again, as if the profile listed these dates. */
  withDates(dates: string[]): Promise<Trace>;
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
  week: Week;
}

function totalsOf({ variants, projects, share, until }: Trace): LogTotals {
  const rows = variants.flatMap((variant) => variant.rows.filter(isOfUser));
  const computedMs = rows.reduce((sum, [, kind, ms]) => (kind === KIND.computed ? sum + ms : sum), 0);
  return {
    requests: Math.round(rows.length / share),
    projects,
    seconds: until - rows.reduce((first, [time]) => Math.min(first, time), until),
    query_seconds: computedMs / SECOND / share,
  };
}

/** The trace must have a request. */
export async function replayTrace(
  { trace, found, withDates }: ReadLog,
  settings: WarmingSettings,
  { hits, onWarm, progress }: ReplayQuestion,
  now: Date,
): Promise<Replayed> {
  const listed = trace.profile.dates;
  const replay = replayOf(trace, found, settings, hits);
  const week = emptyWeek();
  for (const { requests } of replay.log)
    for (const { time } of requests) if (time >= replay.from) countIn(week.requests, time);
  function noteWarm(time: number, { project_id, query, dated_on }: LoggedVariant): void {
    countIn(week.warms, time);
    onWarm?.({ time: new Date(time * SECOND), project_id, query: moveDates(query, listed, dated_on, dayOf(time)) });
  }
  const measured = await measureSavings({ trace, found, replay }, settings, { progress, onWarm: noteWarm });

  const date_fields = trace.untagged ? [] : movingFields(trace);
  const unlisted = date_fields.filter((field) => !listed.some((path) => isWithin(field, path)));
  const dated = unlisted.length ? await withDates([...listed, ...unlisted]) : null;
  const savings = {
    ...measured,
    notes: caveatsOf(measured, { trace, replay, settings, now }),
    date_fields,
    with_dates: dated && (await measureShares(replayOf(dated, found, settings, hits), settings, { progress })),
    unrounded_share: unroundedShare(trace),
    untagged: trace.untagged,
  };
  return { savings, ttls: found.ttls, limits: await leftOutByLimits(trace, settings), logged: totalsOf(trace), week };
}
