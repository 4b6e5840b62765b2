import { setTimeout as sleep } from "node:timers/promises";
import type { LogRow } from "../../packages/local/clickhouse-tables.ts";
import { listen } from "../../packages/local/front.ts";
import { HOUR } from "../../packages/runtime/time.ts";
import type { World } from "./world.ts";

export interface Received {
  project: string;
  text: string;
  authorization: string | null;
}

/** The settings under which each selected shape is warmed every hour. */
export const HOURLY = {
  WEB_ANALYTICS_WARMING_ENABLED: true,
  WEB_ANALYTICS_WARMING_MIN_CHANCE: 0,
  WEB_ANALYTICS_WARMING_HOLDOUT_SHARE: 0,
};

/** A small analytics product with PostHog's tags. It caches results by exact query, and logs what it computes. */
export async function startApplication(world: World) {
  const fresh = () => ({
    requests: [] as Received[],
    /** Each warm that it computed, and whether a user then read it. */
    warms: [] as { project: string; query: object; at: number; ms: number; read: boolean }[],
    cache: new Map<string, { expires: number; warm?: { read: boolean } }>(),
    unwritten: [] as LogRow[],
    /** Requests that are waiting out their duration. */
    working: [] as { project: string; text: string; endsAt: number; end(): void }[],
    freshMs: HOUR,
    logsHits: false,
    tellsExpiry: false,
    /** If false, the log is written only by `flush`. */
    logsAtOnce: true,
    /** A warm moves the clock on by this much. */
    msOf: (_project: string, _query: object) => 0,
    /** Runs while requests are in flight. */
    meanwhile: async () => {},
    /** Answers in the application's place, unless it gives undefined. */
    misbehave: (_project: string, _text: string): Response | undefined | Promise<Response | undefined> => undefined,
  });

  async function record(project: string, query: object, tags: object) {
    application.unwritten.push(...world.runs(project, query, 1, tags));
    if (application.logsAtOnce) await application.flush();
  }

  /** Ends requests in the order of the moving clock, each once those that start with it have arrived. */
  async function takeTime(project: string, text: string, ms: number) {
    const { promise, resolve } = Promise.withResolvers<void>();
    const level = application.working;
    if (level.push({ project, text, endsAt: Number(world.time) + ms, end: resolve }) === 1) void endInTurn(level);
    return promise;
  }
  async function endInTurn(level: typeof application.working) {
    while (level.length) {
      await sleep(6);
      application.working = [];
      await application.meanwhile();
      application.working = level;
      const [first] = level.sort((a, b) => a.endsAt - b.endsAt || a.text.localeCompare(b.text)).splice(0, 1);
      world.time = new Date(Math.max(first.endsAt, Number(world.time)));
      first.end();
    }
  }

  const server = await listen(async (request) => {
    const project = decodeURIComponent(new URL(request.url).pathname.split("/")[2] ?? "");
    const text = await request.text();
    application.requests.push({ project, text, authorization: request.headers.get("authorization") });
    const refusal = await application.misbehave(project, text);
    if (refusal) return refusal;

    const { query, name, refresh } = JSON.parse(text);
    const key = project + JSON.stringify(query);
    const is_cached = refresh !== "force_blocking" && (application.cache.get(key)?.expires ?? 0) > Number(world.time);
    if (!is_cached) {
      const ms = application.msOf(project, query);
      if (ms) await takeTime(project, text, ms);
      const warm = { project, query, at: Number(world.time), ms, read: false };
      application.warms.push(warm);
      application.cache.set(key, { expires: warm.at + application.freshMs, warm });
      await record(project, query, { at: warm.at, ms, request_name: name });
    }
    const cache_target_age = application.tellsExpiry ? new Date(application.cache.get(key).expires) : undefined;
    return Response.json({ results: [], error: null, is_cached, cache_target_age });
  });

  const application = {
    ...fresh(),
    ...server,
    env: { WARM_URL: `${server.url}/projects/{project_id}/query`, WARM_TOKEN: "warm-secret" },
    /** A user's request. Gives whether it was a cache hit. */
    async ask(project: string, query: object, { at = Number(world.time), ms = 0 } = {}) {
      const key = project + JSON.stringify(query);
      const cached = application.cache.get(key);
      const hit = (cached?.expires ?? 0) > at;
      if (!hit) application.cache.set(key, { expires: at + application.freshMs });
      else if (cached.warm) cached.warm.read = true;
      if (!hit || application.logsHits) await record(project, query, hit ? { at, ms: 2, cache_hit: true } : { at, ms });
      return hit;
    },
    flush: () => world.addLog(application.unwritten.splice(0)),
    reset: () => Object.assign(application, fresh()),
  };
  return application;
}
