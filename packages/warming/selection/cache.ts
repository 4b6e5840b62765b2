// A selection in Redis: compressed pieces under the selection's own id, and a manifest that is switched last.
// Whatever goes wrong here is a miss.
import { randomUUID } from "node:crypto";
import { gunzipSync, gzipSync } from "node:zlib";
import * as z from "zod";
import { inBatches } from "../../runtime/batches.ts";
import { readConfig } from "../../runtime/config.ts";
import { messageOf } from "../../runtime/errors.ts";
import { digest } from "../../runtime/hash.ts";
import type { Host } from "../../runtime/host.ts";
import { jsonOrUndefined } from "../../runtime/json.ts";
import { connectRedis, type RedisCall } from "../../runtime/redis.ts";
import { type Shape, shape } from "./shape.ts";

/** Before compression. Even text that does not compress stays well inside Upstash's 10 MB a request. */
const PIECE_BYTES = 2_000_000;
/** How long a selection is kept after it has expired, for warming to use when a scan fails. */
const GRACE_SECONDS = 86_400;
/** How long a replaced selection's pieces stay for those who are reading them. */
const READER_SECONDS = 900;

const manifest = z
  .object({
    id: z.uuid(),
    /** Of the settings and the log that it was selected with. */
    fingerprint: z.string(),
    selected_at: z.iso.datetime(),
    expires_at: z.iso.datetime(),
    shapes: z.int(),
    projects: z.int(),
    lowest_demand: z.int().nullable(),
    pieces: z.array(
      z.object({ digest: z.string(), shapes: z.int(), first_project: z.string(), last_project: z.string() }),
    ),
  })
  .refine(({ shapes, pieces }) => shapes === pieces.reduce((sum, piece) => sum + piece.shapes, 0));
export type Manifest = z.infer<typeof manifest>;

export class CacheMiss extends Error {
  override name = "CacheMiss";
}

export interface Cache {
  host: Host;
  redis: RedisCall;
  prefix: string;
}

export function connectCache(host: Host): Cache {
  const { CACHE_PREFIX } = readConfig(host.env, { CACHE_PREFIX: z.string().default("forerunner") });
  return { host, redis: connectRedis(host.env), prefix: `${CACHE_PREFIX}:selection` };
}

function pieceKeys(cache: Cache, { id, pieces }: Manifest): string[] {
  return pieces.map((_, index) => `${cache.prefix}:${id}:${index}`);
}

function noteFailure({ host }: Cache, error: unknown): undefined {
  host.count("CacheFailures");
  host.log("warn", "selection cache failed", { error: messageOf(error) });
}

/** The cached selection, fresh or expired, if all its pieces are there. Throws if Redis does not answer. */
export async function fetchManifest(cache: Cache): Promise<Manifest | undefined> {
  const text = await cache.redis((redis) => redis.get<string>(cache.prefix));
  const { data } = manifest.safeParse(jsonOrUndefined(text ?? ""));
  if (!data?.pieces.length) return data;
  const present = await cache.redis((redis) => redis.exists(...pieceKeys(cache, data)));
  return present === data.pieces.length ? data : undefined;
}

export function findManifest(cache: Cache): Promise<Manifest | undefined> {
  return fetchManifest(cache).catch((error) => noteFailure(cache, error));
}

export async function readPiece(cache: Cache, selection: Manifest, index: number): Promise<Shape[]> {
  try {
    const text = await cache.redis((redis) => redis.get<string>(`${cache.prefix}:${selection.id}:${index}`));
    if (!text || digest(text) !== selection.pieces[index]?.digest)
      throw new Error(`piece ${index} is missing or damaged`);
    return z.array(shape).parse(JSON.parse(gunzipSync(Buffer.from(text, "base64")).toString()));
  } catch (error) {
    noteFailure(cache, error);
    throw new CacheMiss("The cached selection could not be read whole.");
  }
}

export async function* readShapes(cache: Cache, selection: Manifest): AsyncGenerator<Shape> {
  for (const index of selection.pieces.keys()) yield* await readPiece(cache, selection, index);
}

/** Passes `shapes` through, storing them as they go. Readers see them only once the last has been stored. */
export async function* storeShapes(
  cache: Cache,
  shapes: AsyncIterable<Shape>,
  about: Pick<Manifest, "fingerprint" | "selected_at" | "expires_at">,
): AsyncGenerator<Shape> {
  const stored: Manifest = { id: randomUUID(), ...about, shapes: 0, projects: 0, lowest_demand: null, pieces: [] };
  const ex = Math.ceil((Date.parse(about.expires_at) - Date.parse(about.selected_at)) / 1000) + GRACE_SECONDS;
  const write = (key: string, value: string): Promise<boolean> =>
    cache
      .redis((redis) => redis.set(key, value, { ex }))
      .then(
        () => true,
        (error) => Boolean(noteFailure(cache, error)),
      );
  let storing = true;
  let unused: Manifest | undefined = stored;
  let project = "";
  try {
    for await (const batch of inBatches(shapes, {
      bytes: PIECE_BYTES,
      size: ({ query }) => Buffer.byteLength(query) + 200,
    })) {
      if (storing) {
        for (const { project_id, demand } of batch) {
          if (project_id !== project) stored.projects++;
          project = project_id;
          stored.lowest_demand = Math.min(stored.lowest_demand ?? demand, demand);
        }
        const text = gzipSync(JSON.stringify(batch)).toString("base64");
        const key = `${cache.prefix}:${stored.id}:${stored.pieces.length}`;
        stored.shapes += batch.length;
        stored.pieces.push({
          digest: digest(text),
          shapes: batch.length,
          first_project: batch[0]?.project_id ?? "",
          last_project: project,
        });
        storing = await write(key, text);
      }
      yield* batch;
    }
    if (storing) {
      const replaced = await findManifest(cache);
      // A write whose answer was lost may have landed, so after a failure here neither set of pieces is let go.
      unused = (await write(cache.prefix, JSON.stringify(stored))) ? replaced : undefined;
    }
  } finally {
    if (unused?.pieces.length)
      await expirePieces(cache, pieceKeys(cache, unused), unused === stored ? 0 : READER_SECONDS);
  }
}

async function expirePieces(cache: Cache, keys: string[], seconds: number): Promise<void> {
  await cache
    .redis((redis) => keys.reduce((pipeline, key) => pipeline.expire(key, seconds), redis.pipeline()).exec())
    .catch((error) => noteFailure(cache, error));
}

export async function forgetSelection(cache: Cache): Promise<void> {
  await cache.redis((redis) => redis.del(cache.prefix));
}
