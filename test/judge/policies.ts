// Scores ways of keeping a shared cache fresh. The cache is that of cache.ts with a plain TTL, but each query is simulated by
// itself, which is quick enough to try hundreds of settings.
import type { Warm } from "./cache.ts";
import type { Ask } from "./fleet.ts";

/** The requests for one query of one project, in order. */
export interface Demand {
  key: string;
  project: string;
  asks: Ask[];
}

/** At `at` the query is recomputed, unless its result lasts until `neededUntil`. */
export interface Refresh {
  at: number;
  neededUntil: number;
}

export interface Policy {
  /** Seconds from the end of a computation until its result may no longer be served. */
  ttl: number;
  /** Stale-while-revalidate: a hit on a result that is this many seconds old has it recomputed, and does not wait for that. */
  staleAfter?: number;
  /** In the order of their times. */
  refreshesOf?: (demand: Demand) => Refresh[];
}

export interface Stretch {
  from: number;
  until: number;
}

/** What people waited, which for a page is its slowest tile, and the duration of every computation. */
export interface Score {
  waiting: number;
  load: number;
}

const keyOf = ({ project, query }: Warm | Ask) => project + JSON.stringify(query);

export function demandsOf(asks: Ask[]): Demand[] {
  return [...Map.groupBy(asks, keyOf)].map(([key, own]) => ({ key, project: own[0].project, asks: own }));
}

/** Warms that recompute whatever the cache holds. */
export function forcedWarms(warms: Warm[]): Policy["refreshesOf"] {
  const byKey = Map.groupBy(warms, keyOf);
  return ({ key }) => (byKey.get(key) ?? []).map(({ at }) => ({ at, neededUntil: Infinity }));
}

/** The requests that miss, and every computation. One that nobody waits for takes as long as the last request would have. */
function simulateQuery(demand: Demand, { ttl, staleAfter = Infinity, refreshesOf }: Policy) {
  const misses: Ask[] = [];
  const computations: { at: number; seconds: number }[] = [];
  /** When the last two results were ready. The older serves while the newer is being computed. */
  let [newer, older] = [-Infinity, -Infinity];
  let seconds = demand.asks[0].ms / 1000;

  function compute(at: number) {
    computations.push({ at, seconds });
    [newer, older] = [at + seconds, newer];
  }
  const refreshes = refreshesOf?.(demand) ?? [];
  let next = 0;
  function refreshBefore(time: number) {
    for (; next < refreshes.length && refreshes[next].at < time; next++)
      if (newer + ttl < refreshes[next].neededUntil) compute(refreshes[next].at);
  }

  for (const ask of demand.asks) {
    refreshBefore(ask.at);
    seconds = ask.ms / 1000;
    const isHit = !ask.forced && [newer, older].some((ready) => ready <= ask.at && ask.at < ready + ttl);
    if (!isHit) misses.push(ask);
    if (!isHit || ask.at - newer >= staleAfter) compute(ask.at);
  }
  refreshBefore(Infinity);
  return { misses, computations };
}

/** In seconds, of what starts within the stretch. A TTL of 0 is no cache. */
export function scoreOf(demands: Demand[], policy: Policy, { from, until }: Stretch): Score {
  const pages = new Map<string, number>();
  let load = 0;
  for (const demand of demands) {
    const { misses, computations } = simulateQuery(demand, policy);
    for (const { at, page, ms } of misses)
      if (page && at >= from && at < until) pages.set(page, Math.max(pages.get(page) ?? 0, ms / 1000));
    for (const { at, seconds } of computations) if (at >= from && at < until) load += seconds;
  }
  return { waiting: pages.values().reduce((sum, seconds) => sum + seconds, 0), load };
}
