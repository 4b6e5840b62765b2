// Gets a whole selection: from the cache, or else by making one, which one caller does at a time.

import { setTimeout as sleep } from "node:timers/promises";
import { ServiceError } from "../../runtime/errors.ts";
import { HOUR, MINUTE, SECOND } from "../../runtime/time.ts";
import { memoryDays } from "../forecast/memory.ts";
import { barredProjects } from "../ingest/deleted.ts";
import type { WarmingSettings } from "../settings.ts";
import { takeLogLease } from "./lease.ts";
import type { Selecting, Wanted } from "./make-selection.ts";
import { fingerprint, makeSelection } from "./make-selection.ts";
import type { Manifest, Spooled } from "./pieces.ts";
import { spooled, unpack } from "./pieces.ts";
import type { Cache } from "./redis-copy.ts";
import { fetchManifest, fetchPiece, noteCacheFailure } from "./redis-copy.ts";
import type { ListedShape, SelectedProject } from "./shape.ts";
import { listShapes, withinLimits } from "./shape.ts";

export interface Selection extends AsyncDisposable {
  source: Spooled["source"];
  manifest: Manifest;
  /** Its projects, a piece at a time, under today's limits. It may be called again, and gives the same. */
  pieces(): AsyncGenerator<SelectedProject[]>;
}

export function isFresh({ host, log }: Selecting, manifest: Manifest, settings: WarmingSettings): boolean {
  // Lambda's clock may be a little behind the schedule's, but a selection from the far future is nonsense.
  const age = host.now().getTime() - Date.parse(manifest.selected_at);
  // This selection counted more days than DAYS, and the settings no longer call for that. At MIN_CHANCE 0, say, its
  // long-unused shapes would be warmed every hour.
  if (manifest.memory && memoryDays(settings, false) === settings.DAYS) return false;
  return (
    manifest.fingerprint === fingerprint(log, settings) && age > -HOUR && host.now() < new Date(manifest.expires_at)
  );
}

export async function obtainSelection(selecting: Selecting, wanted: Wanted): Promise<Selection> {
  const barred = await barredProjects(selecting.db, wanted.settings);
  const { source, manifest, spool } = await findOrMake(selecting, wanted);
  const now = selecting.host.now();
  return {
    source,
    manifest,
    async *pieces() {
      for await (const text of spool.read()) {
        yield unpack(text, manifest, now)
          .filter(({ project_id }) => !barred.has(project_id))
          .map((project) => withinLimits(project, wanted.settings));
      }
    },
    [Symbol.asyncDispose]: () => spool[Symbol.asyncDispose](),
  };
}

async function findOrMake(selecting: Selecting, wanted: Wanted): Promise<Spooled> {
  const { host, db, log, cache } = selecting;
  const refused = wanted.refresh
    ? await fetchManifest(cache).catch((error) => noteCacheFailure(cache, error))
    : undefined;
  const fresh = (): Promise<Spooled | undefined> =>
    download(cache, "cache", (found) => found.id !== refused?.id && isFresh(selecting, found, wanted.settings));

  for (let waits = 0; ; waits++) {
    const cached = await fresh();
    if (cached) return cached;

    await using lease = await takeLogLease(host, db);
    // The lease's last holder may just have filled the cache.
    if (lease) return (await fresh()) ?? (await makeSelection(selecting, wanted));

    if (!waits)
      host.log("warn", "another read of the query log is running; if it has died, its lock expires within 20 seconds");
    const old = wanted.mayLag && (await download(cache, "expired", (found) => found.scope === log.scope));
    if (old) return old;
    if (wanted.remainingMs() <= 2 * MINUTE)
      throw new ServiceError("The selection", "another read of the query log is still running");
    await sleep(SECOND / 2);
  }
}

/** The cached selection, if it `suits` and arrives whole. */
async function download(
  cache: Cache,
  source: Spooled["source"],
  suits: (found: Manifest) => boolean,
): Promise<Spooled | undefined> {
  try {
    const found = await fetchManifest(cache);
    if (!found || !suits(found)) return undefined;
    return await spooled(source, async (spool) => {
      for (const index of found.pieces.keys()) await spool.append(await fetchPiece(cache, found, index));
      return found;
    });
  } catch (error) {
    return noteCacheFailure(cache, error);
  }
}

/** The whole selection in rank order, for those who have the memory for it. */
export async function listSelection(
  selecting: Selecting,
  wanted: Wanted,
): Promise<Pick<Selection, "source" | "manifest"> & { entries: ListedShape[] }> {
  await using selection = await obtainSelection(selecting, wanted);
  const pieces = await Array.fromAsync(selection.pieces(), (projects) => projects.flatMap(listShapes));
  return {
    source: selection.source,
    manifest: selection.manifest,
    entries: pieces.flat().sort((a, b) => a.rank - b.rank),
  };
}
