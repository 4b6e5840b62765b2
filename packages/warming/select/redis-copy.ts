// A selection in Redis: its pieces under the selection's own id, and the manifest, which is switched last.
// Callers treat any failure here as a cache miss.

import * as z from "zod";
import { readConfig } from "../../runtime/config.ts";
import { messageOf, ServiceError } from "../../runtime/errors.ts";
import { digest } from "../../runtime/hash.ts";
import type { Host } from "../../runtime/host.ts";
import { jsonOrUndefined } from "../../runtime/json.ts";
import type { Redis } from "../../runtime/redis.ts";
import { connectRedis } from "../../runtime/redis.ts";
import type { Spool } from "../../runtime/spool.ts";
import { DAY_SECONDS, SECOND } from "../../runtime/time.ts";
import type { Manifest } from "./pieces.ts";
import { manifest } from "./pieces.ts";

/** How long a selection is kept after it has expired, for the API to show and a pass to use until the next one is ready. */
const GRACE_SECONDS = DAY_SECONDS;
/** How long pieces stay if their writer dies before the switch. */
const UNSWITCHED_SECONDS = 1800;

export interface Cache {
  host: Host;
  redis: Redis;
  prefix: string;
}

export function connectCache(host: Host): Cache {
  const { CACHE_PREFIX } = readConfig(host.env, { CACHE_PREFIX: z.string().default("forerunner") });
  return { host, redis: connectRedis(host.env), prefix: `${CACHE_PREFIX}:selection` };
}

/** Enough of a manifest, of any release, to find its pieces. */
const listing = z.object({ id: z.string(), pieces: z.array(z.unknown()) });

function pieceKeys(cache: Cache, { id, pieces }: z.infer<typeof listing>): string[] {
  return pieces.map((_, index) => `${cache.prefix}:${id}:${index}`);
}

export function noteCacheFailure({ host }: Cache, error: unknown): undefined {
  host.count("CacheFailures");
  host.log("warn", "selection cache failed", { error: messageOf(error) });
}

async function fetchDocument(cache: Cache): Promise<unknown> {
  return jsonOrUndefined((await cache.redis.get(cache.prefix)) ?? "");
}

async function cachedPieceKeys(cache: Cache): Promise<string[]> {
  const { data } = listing.safeParse(await fetchDocument(cache));
  return data ? pieceKeys(cache, data) : [];
}

/** The cached selection, fresh or expired, if all its pieces are there. Throws if Redis does not answer. */
export async function fetchManifest(cache: Cache): Promise<Manifest | undefined> {
  const { data } = manifest.safeParse(await fetchDocument(cache));
  if (!data?.pieces.length) return data;
  const present = await cache.redis.exists(pieceKeys(cache, data));
  return present === data.pieces.length ? data : undefined;
}

export async function fetchPiece(cache: Cache, selection: Manifest, index: number): Promise<string> {
  const text = await cache.redis.get(`${cache.prefix}:${selection.id}:${index}`);
  if (!text || digest(text) !== selection.pieces[index]?.digest)
    throw new ServiceError("Redis", `piece ${index} of the selection is missing or damaged`);
  return text;
}

/** Readers see the selection only once its last piece is stored. A reader that is partway through the old one starts again. */
export async function publishSelection(cache: Cache, selection: Manifest, spool: Spool): Promise<void> {
  const keys = pieceKeys(cache, selection);
  const ex = Math.ceil((Date.parse(selection.expires_at) - Date.parse(selection.selected_at)) / SECOND) + GRACE_SECONDS;
  const replaced = await cachedPieceKeys(cache);
  let index = 0;
  for await (const text of spool.read()) await cache.redis.set(keys[index++] ?? "", text, UNSWITCHED_SECONDS);
  for (const key of keys) await cache.redis.expire(key, ex);
  await cache.redis.set(cache.prefix, JSON.stringify(selection), ex);
  // Only after the switch: a Redis that is full refuses SET but not DEL, which would leave no selection at all.
  if (replaced.length) await cache.redis.delete(replaced);
}

export async function forgetSelection(cache: Cache): Promise<void> {
  const keys = await cachedPieceKeys(cache);
  await cache.redis.delete([cache.prefix, ...keys]);
}
