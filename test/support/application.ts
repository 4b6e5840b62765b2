import type { LogRow } from "../../packages/hosts/local/clickhouse-tables.ts";
import { listen } from "../../packages/hosts/local/front.ts";
import { HOUR } from "../../packages/runtime/time.ts";
import { WARM_TIMEOUT } from "../../packages/warming/application/warm.ts";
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
  WEB_ANALYTICS_WARMING_FRESH_SECONDS: 3600,
};

/** A small analytics product with PostHog's tags. It caches results by exact query, and logs what it computes. */
export async function startApplication(world: World) {
  const fresh = () => ({
    requests: [] as Received[],
    /** Each warm that it computed, and whether a user then read it. */
    warms: [] as { project: string; query: object; at: number; ms: number; read: boolean }[],
    cache: new Map<string, { expires: number; warm?: { read: boolean } }>(),
    unwritten: [] as LogRow[],
    freshMs: HOUR,
    logsHits: false,
    tellsExpiry: false,
    /** If false, the log is written only by `flush`. */
    logsAtOnce: true,
    /** How long a warm takes, by the world's clock. */
    msOf: (_project: string, _query: object) => 0,
    /** Answers in the application's place, unless it gives undefined. */
    misbehave: (_project: string, _text: string): Response | undefined | Promise<Response | undefined> => undefined,
  });

  function record(project: string, query: object, tags: object) {
    application.unwritten.push(...world.runs(project, query, 1, tags));
    if (application.logsAtOnce) world.unflushed.push(...application.unwritten.splice(0));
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
      if (ms) await world.clock.keepWaiting(Math.min(ms, WARM_TIMEOUT + 1));
      if (ms > WARM_TIMEOUT) return new Response(null, { status: 504 });
      const warm = { project, query, at: Number(world.time), ms, read: false };
      application.warms.push(warm);
      application.cache.set(key, { expires: warm.at + application.freshMs, warm });
      record(project, query, { at: warm.at, ms, request_name: name });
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
      if (!hit || application.logsHits) record(project, query, hit ? { at, ms: 2, cache_hit: true } : { at, ms });
      return hit;
    },
    flush: () => world.addLog(application.unwritten.splice(0)),
    reset: () => Object.assign(application, fresh()),
  };
  return application;
}
