// An application with a result cache. It writes the query log that a real one would, and knows what everyone waited.
import { dice } from "./dice.ts";
import type { Ask } from "./fleet.ts";
import { DAY, inOrder } from "./fleet.ts";

export interface Application {
  /** Seconds from the end of a computation of `ms` until its result is dropped. 0 is no cache. */
  ttl: number | ((query: object, ms: number) => number);
  /** Each result's TTL is longer or shorter by up to this share. */
  jitter?: number;
  /** The cache is emptied at every `every` seconds from the epoch, and `offset` more. */
  emptied?: { every: number; offset?: number };
  /** It is also emptied this many times a day, by chance. */
  deploys?: number;
  /** Each of these empties its project's part of the cache. They are in order of time. */
  loads?: { at: number; project: string }[];
  /** Each of this many servers has a cache of its own, and a request goes to any of them. */
  servers?: number;
  /** Each person has a cache of their own, and so has the warmer. */
  forEachUser?: boolean;
  /** It holds this many results, and drops the one that was used longest ago. */
  room?: number;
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

/** A tile takes as long whatever its dates. */
const tileOf = ({ project, query }: Warm) => project + JSON.stringify({ ...query, range: undefined });

/** When the cache is next emptied after `time`. */
function nextEmptying({ emptied, deploys = 0 }: Application, time: number) {
  const { every = Infinity, offset = 0 } = emptied ?? {};
  const onTheClock = emptied ? (Math.floor((time - offset) / every) + 1) * every + offset : Infinity;
  const days = deploys ? [0, 1].map((ahead) => Math.floor(time / DAY) + ahead) : [];
  const deployed = days.flatMap((day) => {
    const { some, between } = dice(`deploys ${day}`);
    return some(deploys, deploys, () => day * DAY + between(0, DAY));
  });
  return Math.min(onTheClock, ...deployed.filter((at) => at > time));
}

/** The application as it runs. It takes requests and warms in the order of their times. */
export function runApplication(application: Application) {
  const { ttl, jitter = 0, servers = 1, forEachUser, room = Infinity, hits = "unlogged" } = application;
  const { twoQueries, toTheMinute } = application;
  const log: Logged[] = [];
  /** Each key's last two results, the key that was used longest ago first. The older serves while the newer is being computed. */
  const results = new Map<string, { ready: number; expires: number }[]>();
  const lastCost = new Map<string, number>();
  const waits: (Ask & { waited: number })[] = [];

  /** Chance goes by the request, so that a user's request meets the same server with and without warming. */
  const draw = (what: string, { at, project }: Warm) => dice(`${what} ${project} ${at}`).between(0, 1);
  function keyOf(request: Warm & { user?: number }) {
    const server = servers > 1 ? Math.floor(servers * draw("server", request)) : 0;
    return `${server} ${forEachUser ? request.user : ""} ${request.project}${JSON.stringify(request.query)}`;
  }
  function keep(key: string, kept: { ready: number; expires: number }[]) {
    results.delete(key);
    results.set(key, kept);
    if (results.size > room) results.delete(results.keys().next().value);
  }
  function isCached(request: Warm) {
    const [key, { at }] = [keyOf(request), request];
    const isThere = results.get(key)?.some(({ ready, expires }) => ready <= at && at < expires) ?? false;
    if (isThere) keep(key, results.get(key));
    return isThere;
  }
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
    const stretch = jitter ? 1 + jitter * (2 * draw("life", request) - 1) : 1;
    const lasts = stretch * (typeof ttl === "number" ? ttl : ttl(query, ms));
    const nextLoad = application.loads?.find((load) => load.project === project && load.at > at)?.at ?? Infinity;
    const expires = Math.min(ready + lasts, nextEmptying(application, ready), nextLoad);
    keep(keyOf(request), [{ ready, expires }, ...(results.get(keyOf(request)) ?? []).slice(0, 1)]);
  }

  return {
    log,
    ask(request: Ask) {
      const { at, project, query, ms, forced } = request;
      lastCost.set(tileOf(request), ms);
      const isHit = !forced && isCached(request);
      if (!isHit) compute(request, ms);
      else if (hits !== "unlogged")
        write(at, 2, { team_id: project, query, ...(hits === "tagged" && { cache_hit: true }) });
      waits.push({ ...request, waited: isHit ? 0 : ms / 1000 });
    },
    /** Gives how many milliseconds it took, or undefined if it was not forced and the cache had the result. */
    warm(warm: Warm, isForced = true) {
      if (!isForced && isCached(warm)) return undefined;
      const ms = lastCost.get(tileOf(warm));
      compute(warm, ms, { request_name: "forerunner" });
      return ms;
    },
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

export function simulate(asks: Ask[], application: Application, warms: Warm[] = []) {
  const { log, ask, warm, waited } = runApplication(application);
  for (const request of inOrder([...asks, ...warms.map((one) => ({ ...one, isWarm: true }))])) {
    if (request.isWarm) warm(request);
    else ask(request);
  }
  return { log: log.sort((a, b) => a.time - b.time), waited };
}

/** What these warms truly saved between two times. */
export function truthOf(asks: Ask[], application: Application, warms: Warm[], from: number, until: number) {
  const [cold, warmed] = [[], warms].map((some) => simulate(asks, application, some).waited(from, until));
  return {
    share: 1 - warmed.queries / cold.queries,
    pageShare: 1 - warmed.pages / cold.pages,
    seconds: cold.queries - warmed.queries,
    pageHours: cold.pages / 3600,
    pageHoursSaved: (cold.pages - warmed.pages) / 3600,
  };
}
