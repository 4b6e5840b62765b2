// From a trace to what can be replayed: users' requests, each variant's TTL, and the stretch that is scored.

import { DAY_SECONDS, SECOND } from "../../runtime/time.ts";
import type { Cutoffs } from "../forecast/history.ts";
import { UNKNOWN_COST_MS } from "../forecast/history.ts";
import type { Ttl } from "../forecast/ttl/ttls.ts";
import { ttlOf } from "../forecast/ttl/ttls.ts";
import { KIND } from "../ingest/demand.ts";
import type { Trace, TraceRow } from "../ingest/trace.ts";
import type { WarmingSettings } from "../settings.ts";
import type { LoggedRequest, LoggedVariant } from "./cache-model.ts";
import type { FoundCache, Hits } from "./find-cache.ts";
import { cutoffsOf, isEarly } from "./fit.ts";

/** A query that starts this soon after the same query has ended is part of the same request. The log has whole seconds. */
const TWIN_SECONDS = 2;
/** Without this limit, a poller whose queries run back to back would be merged into one request a day. */
const LONGEST_REQUEST_MS = 60_000;

export interface Replay {
  log: LoggedVariant[];
  /** The share of the fleet that `log` is. */
  share: number;
  hitsSeen: boolean;
  /** How many seconds most results last. */
  ttl: number;
  /** The TTL of the cache that the log was written behind. It cannot show the misses of a shorter one. */
  logTtl: number;
  /** Passes are made and scored between these. */
  from: number;
  until: number;
  /** The log's length in seconds, if it was too short to start a lookback in. */
  shortSpan?: number;
}

/** A variant's rows, with each computation of several queries made one. */
function joinTwins(rows: TraceRow[]): TraceRow[] {
  const joined: TraceRow[] = [];
  for (const [time, kind, ms] of rows) {
    const [lastTime, lastKind, lastMs] = joined.at(-1) ?? [-Infinity, kind, 0];
    const pause = time - ms / SECOND - lastTime;
    // Further back than the log's rounding explains, the two ran side by side, and are two people's.
    const isTwin = kind === lastKind && kind !== KIND.hit && ms > 0 && pause > -1 && pause < TWIN_SECONDS;
    if (isTwin && lastMs + ms <= LONGEST_REQUEST_MS) joined[joined.length - 1] = [time, kind, lastMs + ms];
    else joined.push([time, kind, ms]);
  }
  return joined;
}

/** `logTtl` is the TTL of the cache that the log was written behind. */
function requestsOf(rows: TraceRow[], logTtl: number, cutoffs: Cutoffs, unkeptMs: number): LoggedRequest[] {
  const requests: LoggedRequest[] = [];
  const joined = joinTwins(rows);
  // A hit would have cost what the last computation did, ours included, or else the first.
  let cost = joined.find(([, kind, ms]) => kind !== KIND.hit && ms)?.[2] ?? UNKNOWN_COST_MS;
  let computedAt = -Infinity;
  for (const [time, kind, ms] of joined) {
    const wasComputed = kind !== KIND.hit;
    if (wasComputed) cost = ms || cost;
    const isForced = wasComputed && (isEarly(time, computedAt, logTtl, cutoffs) || cost <= unkeptMs);
    if (kind !== KIND.warm) requests.push({ time, ms: cost, wasComputed, isForced });
    if (wasComputed) computedAt = time;
  }
  return requests;
}

/** The trace must have a request. */
export function replayOf(trace: Trace, found: FoundCache, settings: WarmingSettings, hits?: Hits): Replay {
  const { until, share } = trace;
  const { ttls, isWhole, unkeptMs } = found;
  const logTtlOf = ({ log_shows, life_seconds }: Ttl): number => log_shows ?? (isWhole ? 0 : life_seconds);

  const log = trace.variants.map((traced): LoggedVariant => {
    const { rows, ...variant } = traced;
    const ttl = ttlOf(ttls, traced.project_id, traced.query);
    const cutoffs = cutoffsOf(ttl, traced);
    return {
      ...variant,
      ...cutoffs,
      ttl: ttl.life_seconds,
      hides: ttls.logs_hits ? 0 : logTtlOf(ttl),
      requests: requestsOf(rows, logTtlOf(ttl), cutoffs, unkeptMs),
    };
  });

  const first = log.reduce((least, { requests }) => Math.min(least, requests[0]?.time ?? until), until);
  const afterLookback = first + settings.DAYS * DAY_SECONDS;
  const isShort = until - afterLookback < DAY_SECONDS;
  return {
    log,
    share,
    hitsSeen: hits ? hits === "seen" : ttls.logs_hits,
    ttl: ttls.usual.life_seconds,
    logTtl: logTtlOf(ttls.usual),
    from: isShort ? Math.floor((first + until) / 2) : afterLookback,
    until,
    shortSpan: isShort ? until - first : undefined,
  };
}
