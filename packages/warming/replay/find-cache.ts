// What a trace shows of the application's cache, by the rules that a stage applies to its own read.

import { SECOND } from "../../runtime/time.ts";
import type { Computed } from "../forecast/ttl/gaps.ts";
import type { Evidence, Observation } from "../forecast/ttl/observation.ts";
import { conclude, noEvidence, noteComputations, noteHits } from "../forecast/ttl/observation.ts";
import type { Ttl, Ttls } from "../forecast/ttl/ttls.ts";
import { ttlsOf } from "../forecast/ttl/ttls.ts";
import { KIND } from "../ingest/demand.ts";
import { lookbackStart } from "../ingest/spans.ts";
import type { Trace } from "../ingest/trace.ts";
import { isOfUser } from "../ingest/trace.ts";
import type { WarmingSettings } from "../settings.ts";
import type { Fit } from "./fit.ts";
import { looksUncached, measureFit, peoplesComputations, unkeptUpTo } from "./fit.ts";

/** What a stage has stored. Elsewhere there is neither. */
interface KnownOfCache {
  stored?: Observation;
  /** The median TTL in the application's answers. */
  answered?: number | null;
  changesOf?: Evidence["changesOf"];
}

/** `--hits`: whether the forecast is to see cache hits, whatever the log has. */
export type Hits = "seen" | "unseen";

export interface FoundCache {
  ttls: Ttls;
  /** Null if there is nothing to judge, or if the log is taken to hold every request. */
  fit: Fit | null;
  /** The log is taken to hold every request that a cache which fits would miss, and to hide none. */
  isWhole: boolean;
  /** The cache keeps no result that took up to this many milliseconds. */
  unkeptMs: number;
}

/** With nothing stored to go on, it takes the whole trace. Otherwise it takes the lookback, as the stage does. */
function findTtls(trace: Trace, settings: WarmingSettings, known: KnownOfCache): Ttls {
  const { stored, answered = null, changesOf } = known;
  const now = new Date(trace.until * SECOND);
  const from = stored ? lookbackStart(settings.DAYS, now) : 0;
  const evidence = noEvidence(trace.profile, changesOf);
  for (const variant of trace.variants) {
    const rows = variant.rows.filter(([time]) => time >= from);
    const demand = rows.filter(isOfUser).length;
    const computations = rows
      .filter(([, kind]) => kind !== KIND.hit)
      .map(([time, kind, ms]): Computed => [kind === KIND.warm, time, time, ms]);
    noteHits(evidence, rows.length - computations.length, demand);
    if (demand > 1) noteComputations(evidence, variant.project_id, { ...variant, demand }, computations);
  }
  return ttlsOf(trace.profile, settings, conclude(evidence, now, stored), answered);
}

/** FRESH_SECONDS still gives the TTL to replay. */
function withNoCache(ttls: Ttls): Ttls {
  const uncached = (ttl: Ttl): Ttl => ({
    ...ttl,
    ...(ttl.from !== "setting" && { life_seconds: 0, from: "log" }),
    log_shows: 0,
    doubt: null,
  });
  return { ...ttls, entries: ttls.entries.map(uncached), usual: uncached(ttls.usual) };
}

export function findCache(trace: Trace, settings: WarmingSettings, known: KnownOfCache = {}, hits?: Hits): FoundCache {
  const ttls = findTtls(trace, settings, known);
  if (hits === "seen" && !ttls.logs_hits) return { ttls, fit: null, isWhole: true, unkeptMs: 0 };

  const computations = peoplesComputations(trace, ttls);
  const fit = measureFit(computations, ttls.usual);
  if (fit?.fits !== false) return { ttls, fit, isWhole: false, unkeptMs: unkeptUpTo(computations) };
  const { from, log_shows } = ttls.usual;
  const showsSomeCache = ttls.logs_hits || from === "answer" || log_shows !== null;
  const hasNone = !showsSomeCache && looksUncached(computations);
  return { ttls: hasNone ? withNoCache(ttls) : ttls, fit, isWhole: true, unkeptMs: 0 };
}
