// An application with a result cache. It writes the query log that a real one would, and knows what everyone waited.
import type { Ask } from "./fleet.ts";
import { inOrder } from "./fleet.ts";

export interface Application {
  /** Seconds from the end of a computation until its result is dropped. 0 is no cache. */
  life: number | ((query: object) => number);
  /** A hit is logged as a row of 2 ms, with or without a tag that says so, or is not logged. */
  hits?: "tagged" | "untagged" | "unlogged";
  /** Each computation is two queries with the same tags, one after the other. */
  twoQueries?: boolean;
  toTheMinute?: boolean;
}

export interface Warm {
  at: number;
  project: string;
  query: object;
}

export interface Logged {
  /** When the query ended, in whole epoch seconds. */
  time: number;
  ms: number;
  tags: { team_id: string; query: object; cache_hit?: true; request_name?: "forerunner" };
}

const keyOf = ({ project, query }: Warm) => project + JSON.stringify(query);

/** A tile takes as long whatever its dates. */
const tileOf = ({ project, query }: Warm) => project + JSON.stringify({ ...query, range: undefined });

export function play(asks: Ask[], application: Application, warms: Warm[] = []) {
  const { life, hits = "unlogged", twoQueries, toTheMinute } = application;
  const log: Logged[] = [];
  /** Each key's last two results. The older one serves while the newer is being computed. */
  const results = new Map<string, { ready: number; expires: number }[]>();
  const lastCost = new Map<string, number>();
  const waits: (Ask & { waited: number })[] = [];

  function write(start: number, ms: number, tags: Logged["tags"]) {
    const step = toTheMinute ? 60 : 1;
    log.push({ time: Math.floor((start + ms / 1000) / step) * step, ms: Math.round(ms), tags });
  }
  function compute(request: Warm, ms: number, more = {}) {
    const { at, project, query } = request;
    const tags = { team_id: project, query, ...more };
    if (twoQueries) {
      write(at, 0.6 * ms, tags);
      write(at + (0.6 * ms) / 1000, 0.4 * ms, tags);
    } else write(at, ms, tags);
    const ready = at + ms / 1000;
    const result = { ready, expires: ready + (typeof life === "number" ? life : life(query)) };
    results.set(keyOf(request), [result, ...(results.get(keyOf(request)) ?? []).slice(0, 1)]);
  }

  for (const request of inOrder([...asks, ...warms.map((warm) => ({ ...warm, isWarm: true }))])) {
    const { at, project, query, ms, forced, isWarm } = request;
    const key = keyOf(request);
    if (isWarm) {
      compute(request, lastCost.get(tileOf(request)), { request_name: "forerunner" });
      continue;
    }
    lastCost.set(tileOf(request), ms);
    const isHit = !forced && results.get(key)?.some(({ ready, expires }) => ready <= at && at < expires);
    if (!isHit) compute(request, ms);
    else if (hits !== "unlogged")
      write(at, 2, { team_id: project, query, ...(hits === "tagged" && { cache_hit: true }) });
    waits.push({ ...request, waited: isHit ? 0 : ms / 1000 });
  }

  return {
    log: log.sort((a, b) => a.time - b.time),
    /** In seconds: the durations of all misses, and what people waited, which for a page is its slowest tile. */
    waited(from: number, until: number) {
      const pages = new Map<string, number>();
      let queries = 0;
      for (const { at, page, waited } of waits) {
        if (at < from || at >= until) continue;
        queries += waited;
        if (page) pages.set(page, Math.max(pages.get(page) ?? 0, waited));
      }
      return { queries, pages: [...pages.values()].reduce((sum, seconds) => sum + seconds, 0) };
    },
  };
}

/** What these warms truly saved between two times. */
export function truthOf(asks: Ask[], application: Application, warms: Warm[], from: number, until: number) {
  const [cold, warmed] = [[], warms].map((some) => play(asks, application, some).waited(from, until));
  return {
    share: 1 - warmed.queries / cold.queries,
    seconds: cold.queries - warmed.queries,
    pageHours: cold.pages / 3600,
    pageHoursSaved: (cold.pages - warmed.pages) / 3600,
  };
}
