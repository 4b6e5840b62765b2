// Holds the TTL in use against the log. A cache that everyone shares leaves no query to be computed again within it.

import { SECOND } from "../../runtime/time.ts";
import type { Cutoffs } from "../forecast/history.ts";
import { SURE_SHARE_OF_TTL, servesUntil } from "../forecast/history.ts";
import { SHORTEST_SHOWN_TTL } from "../forecast/ttl/edge.ts";
import { LEAST_PAUSE, machineOf } from "../forecast/ttl/machines.ts";
import type { Ttl, Ttls } from "../forecast/ttl/ttls.ts";
import { isSameTtl, ttlOf } from "../forecast/ttl/ttls.ts";
import { KIND } from "../ingest/demand.ts";
import type { Trace, TracedVariant, TraceRow } from "../ingest/trace.ts";

/** From this share of the median project's query time, the log does not fit. */
const MISFIT = 0.08;
/** With no cache, most projects have this share of their gaps under the shortest TTL that can be seen. */
const SHORT_GAPS = 0.07;

export interface Fit {
  fits: boolean;
  /** The median project's share of people's query time that was computed again within the TTL. */
  recomputed_share: number;
}

/** One of people's queries that the application computed. */
interface Computation {
  ms: number;
  /** Seconds since the variant was last computed, and how long that took. Undefined for its first, and for a retry. */
  after?: { seconds: number; ms: number };
  /** The cache should still have had its result. */
  isEarly: boolean;
}

export function cutoffsOf({ entry }: Ttl, { dated_on }: TracedVariant): Cutoffs {
  return { moves: dated_on > 0, clock: entry.clock };
}

/** Whether the cache should still have had, at `time`, the result that was computed at `before`. */
export function isEarly(time: number, before: number, ttl: number, cutoffs: Cutoffs): boolean {
  return time < servesUntil(before, SURE_SHARE_OF_TTL * ttl, cutoffs);
}

function computationsOf(rows: TraceRow[], ttl: number, cutoffs: Cutoffs): Computation[] {
  const computed = rows.filter(([, kind]) => kind !== KIND.hit);
  return computed.map(([time, , ms], index) => {
    const [before, , beforeMs] = computed[index - 1] ?? [Infinity, 0, 0];
    if (time - ms / SECOND - before <= LEAST_PAUSE) return { ms, isEarly: false };
    const after = { seconds: time - before, ms: beforeMs };
    return { ms, after, isEarly: isEarly(time, before, ttl, cutoffs) };
  });
}

/**
 * People's computations, for each project in which a query was asked for again. Our warming leaves little but forced
 * refreshes, so only the time before it began is taken.
 */
export function peoplesComputations({ variants }: Trace, ttls: Ttls): Computation[][] {
  const firstWarmOf = ({ rows }: TracedVariant): number => rows.find(([, kind]) => kind === KIND.warm)?.[0] ?? Infinity;
  const warmedFrom = variants.reduce((first, variant) => Math.min(first, firstWarmOf(variant)), Infinity);
  const ofPeople = variants
    .map((variant) => ({ variant, rows: variant.rows.filter(([time]) => time < warmedFrom) }))
    .filter(({ rows }) => !machineOf(rows.map(([time]) => time)));
  return [...Map.groupBy(ofPeople, ({ variant }) => variant.project_id).values()]
    .filter((own) => own.some(({ rows }) => rows.length > 1))
    .map((own) =>
      own.flatMap(({ variant, rows }) => {
        const ttl = ttlOf(ttls, variant.project_id, variant.query);
        return computationsOf(rows, ttl.life_seconds, cutoffsOf(ttl, variant));
      }),
    );
}

/** Where the log has no durations, each query counts the same. */
function timeOf(computations: Computation[]): number {
  return computations.reduce((sum, { ms }) => sum + (ms || 1), 0);
}

/** Null if there is nothing to judge. */
export function measureFit(byProject: Computation[][], { life_seconds, log_shows }: Ttl): Fit | null {
  const shares = byProject
    .map((own) => timeOf(own.filter(({ isEarly }) => isEarly)) / (timeOf(own) || 1))
    .sort((a, b) => a - b);
  const [lower, upper] = [shares[Math.floor((shares.length - 1) / 2)], shares[Math.floor(shares.length / 2)]];
  if (lower === undefined || upper === undefined) return null;
  const recomputed_share = (lower + upper) / 2;
  // If the gaps show that very TTL, the cache does keep results that long, so the early computations are forced refreshes.
  const showsThatTtl = log_shows !== null && isSameTtl(log_shows, life_seconds);
  return { fits: recomputed_share < MISFIT || showsThatTtl, recomputed_share };
}

/** Many forced refreshes look the same, so this may be said in advice, but no pass acts on it. */
export function looksUncached(byProject: Computation[][]): boolean {
  const withShortGaps = byProject.filter((own) => {
    const gaps = own.flatMap(({ after }) => after?.seconds ?? []);
    const short = gaps.filter((seconds) => seconds < 0.99 * SHORTEST_SHOWN_TTL).length;
    return short > 0 && short >= SHORT_GAPS * gaps.length;
  });
  return withShortGaps.length > byProject.length / 2;
}

/** This share of the early computations must follow a query under the threshold. The rest may be forced refreshes. */
const MOST_EARLY = 0.9;
/** The queries under the threshold must be computed early this many times as often as the others. */
const CLEARLY_MORE = 5;
const FEW_EARLY = 20;

/** Some caches keep only results that were slow to compute. Gives the most milliseconds that are not kept, or 0. */
export function unkeptUpTo(byProject: Computation[][]): number {
  const repeats = byProject.map((own) => own.flatMap(({ after, isEarly }) => (after ? { ms: after.ms, isEarly } : [])));
  const early = repeats
    .flat()
    .flatMap(({ ms, isEarly }) => (isEarly ? ms : []))
    .sort((a, b) => a - b);
  if (early.length < FEW_EARLY) return 0;
  const threshold = early[Math.floor(MOST_EARLY * early.length)] as number;

  const earlyShare = (some: { isEarly: boolean }[]): number =>
    some.filter(({ isEarly }) => isEarly).length / some.length;
  const { fast = [], slow = [] } = Object.groupBy(repeats.flat(), ({ ms }) => (ms <= threshold ? "fast" : "slow"));
  const isByDuration = earlyShare(fast) >= CLEARLY_MORE * earlyShare(slow);
  // A tenant who bypasses the cache also has early computations. Only if most projects have some is it the cache's rule.
  const isWidespread = repeats.filter((own) => own.some(({ isEarly }) => isEarly)).length > repeats.length / 2;
  return isByDuration && isWidespread ? threshold : 0;
}
