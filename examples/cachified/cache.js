// A cache of ClickHouse reports in Redis, which Forerunner can warm. Copy this file, and change REPORTS and ROLES.
import { createHash, randomUUID, timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import { ClickHouseLogLevel, createClient as createClickHouse } from "@clickhouse/client";
import { cachified } from "@epic-web/cachified";
import { createClient as createRedis } from "redis";
import * as z from "zod";

const TTL_MS = 3_600_000; // The same as `fresh` in the profile.
const ROLES = ["admin", "viewer"];
// A request only names its SQL. Each statement must filter by the tenant, and by what the role may see.
const REPORTS = {
  events: `
    SELECT event, toUInt32(count()) AS total FROM events
    WHERE team_id = {tenant:String} AND toDate(timestamp, 'UTC') BETWEEN {from:Date} AND {to:Date}
      AND ({role:String} = 'admin' OR NOT startsWith(event, 'billing'))
    GROUP BY event ORDER BY event`,
};

const text = z.string().min(1);
const env = z
  .object({ CLICKHOUSE_URL: text, CACHE_URL: text, WARM_TOKEN: text, FORERUNNER_URL: text, FORERUNNER_TOKEN: text })
  .parse(process.env);

// Times are rounded to their UTC day. Otherwise no two requests would share a result.
const day = z
  .union([z.date(), z.iso.date(), z.iso.datetime({ offset: true })])
  .transform((time) => new Date(time).toISOString().slice(0, 10));
const querySchema = z.strictObject({ report: z.enum(Object.keys(REPORTS)), role: z.enum(ROLES), from: day, to: day });
const warmSchema = z.object({ tenant: text, query: querySchema, force: z.boolean() });

const clickhouse = createClickHouse({ url: env.CLICKHOUSE_URL, log: { level: ClickHouseLogLevel.OFF } });
// A command fails at once if Redis is down, and after half a second if it hangs. The client reconnects by itself.
export const redis = createRedis({
  url: env.CACHE_URL,
  disableOfflineQueue: true,
  commandOptions: { timeout: 500, rejectInFlight: true },
});
const logRedisError = (error) => console.error(`Redis: ${error.message || error.code}`);
redis.on("error", logRedisError).connect().catch(logRedisError);
await once(redis, "ready", { signal: AbortSignal.timeout(2000) }).catch(() => {});

const cache = {
  get: async (key) => JSON.parse(await redis.get(key)),
  set: (key, entry) => redis.set(key, JSON.stringify(entry), { expiration: { type: "PX", value: TTL_MS } }),
  // cachified deletes a key that it could not read, and an error here would reach the user.
  delete: (key) => redis.del(key).catch(logRedisError),
};

/** The key holds the version of the tenant's data, so a query that outlasts `dataChanged` writes where nobody reads. */
async function keyOf({ tenant, query }) {
  // Random, so that an evicted version does not bring back older results.
  const unused = randomUUID();
  const version = (await redis.set(`report-version:${tenant}`, unused, { condition: "NX", GET: true })) ?? unused;
  return `report:${JSON.stringify([tenant, version, query, sha256(REPORTS[query.report]).toString("hex")])}`;
}

async function select(sql, tags) {
  const result = await clickhouse.query({
    query: sql,
    query_params: { ...tags.query, tenant: tags.tenant },
    format: "JSONEachRow",
    clickhouse_settings: { log_comment: JSON.stringify(tags), wait_end_of_query: 1 },
  });
  return result.json();
}

async function throughCache(key, tags, forceFresh) {
  const getFreshValue = async () => ({ at: Date.now(), rows: await select(REPORTS[tags.query.report], tags) });
  let cached = false;
  const reporter = () => (event) => {
    if (event.name === "getCachedValueSuccess") cached = true;
    if (event.name === "writeFreshValueError") logRedisError(event.error);
  };
  // With `fallbackToCache`, a forced warm that fails would answer with the old result.
  const options = { cache, key, ttl: TTL_MS, getFreshValue, forceFresh, fallbackToCache: false };
  const { at, rows } = await cachified(options, reporter);
  return { at, rows, cached };
}

/** Take the tenant and the role from the session, never from the request. */
export async function getReport({ tenant, role }, { report, from, to }) {
  const tags = { tenant: text.parse(tenant), query: querySchema.parse({ report, role, from, to }), source: "user" };
  const key = await keyOf(tags).catch(logRedisError);
  if (!key) return { rows: await select(REPORTS[report], tags), cached: false };
  const { rows, cached } = await throughCache(key, tags, false);
  // Forerunner sees a hit only if it is in the query log. The user does not wait for that.
  if (cached) select("SELECT 1", { ...tags, cached }).catch(() => {});
  return { rows, cached };
}

/** The warm endpoint, from a web `Request` to a `Response`. It never answers with rows. */
export async function handleWarm(request) {
  const given = sha256(request.headers.get("authorization") ?? "");
  if (!timingSafeEqual(given, sha256(`Bearer ${env.WARM_TOKEN}`))) return refuse(401, "The token is wrong.");
  const { data, error } = warmSchema.safeParse(await request.json().catch(() => undefined));
  if (error) return refuse(400, z.prettifyError(error));
  const tags = { tenant: data.tenant, query: data.query, source: "warmer" };
  const key = await keyOf(tags).catch(logRedisError);
  if (!key) return refuse(503, "Redis is unavailable.");
  const { at, cached } = await throughCache(key, tags, data.force);
  // cachified ignores a write that fails, so see what Redis holds.
  const stored = await cache.get(key).catch(logRedisError);
  if (!stored || stored.value.at < at) return refuse(503, "Redis did not store the result.");
  return Response.json({ cached, expires: stored.metadata.createdTime + TTL_MS });
}

/** Call this once the new data can be read. It gives the id for Forerunner's `GET /warms/{id}`, and is safe to repeat. */
export async function dataChanged(tenant) {
  await redis.del(`report-version:${text.parse(tenant)}`).catch((cause) => {
    throw new Error("Redis is unavailable, so old results may still be served. Call dataChanged again.", { cause });
  });
  try {
    const response = await fetch(`${env.FORERUNNER_URL}/projects/${encodeURIComponent(tenant)}/warm`, {
      method: "POST",
      headers: { authorization: `Bearer ${env.FORERUNNER_TOKEN}` },
      body: JSON.stringify({ force: true }),
      signal: AbortSignal.timeout(10_000),
    });
    if (!response.ok) throw new Error(`HTTP ${response.status} ${await response.text()}`);
    return (await response.json()).id;
  } catch (cause) {
    throw new Error(`Old results are gone, but Forerunner did not accept the warm: ${cause.message}`, { cause });
  }
}

function sha256(value) {
  return createHash("sha256").update(value).digest();
}

function refuse(status, error) {
  return Response.json({ error }, { status });
}
