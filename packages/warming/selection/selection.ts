import { setTimeout as sleep } from "node:timers/promises";
import { messageOf, ServiceError } from "../../runtime/errors.ts";
import { digest } from "../../runtime/hash.ts";
import type { Host } from "../../runtime/host.ts";
import { connectPostgres, type Postgres } from "../../runtime/postgres.ts";
import { HOUR, MINUTE, plus, SECOND } from "../../runtime/time.ts";
import { connectQueryLog, type QueryLog } from "../demand/query-log.ts";
import { roll } from "../demand/rollup.ts";
import type { WarmingSettings } from "../settings.ts";
import { type Cache, CacheMiss, connectCache, findManifest, type Manifest, readShapes, storeShapes } from "./cache.ts";
import { lookbackStart, MAX_SCAN_SECONDS, scanSelection } from "./choose.ts";
import { takeScanLease } from "./lease.ts";
import type { Shape } from "./shape.ts";

export interface Selecting {
  host: Host;
  db: Postgres;
  log: QueryLog;
  cache: Cache;
}

export function connectSelecting(host: Host): Selecting {
  return { host, db: connectPostgres(host.env), log: connectQueryLog(host.env), cache: connectCache(host) };
}

export interface Selection {
  source: "cache" | "scan" | "expired";
  selected_at: string;
  shapes: AsyncIterable<Shape>;
}

interface Wanted {
  settings: WarmingSettings;
  /** The time that a new selection's age counts from. */
  asOf: Date;
  remainingMs(): number;
  refresh?: boolean;
  /** Take the expired selection when a scan fails, or when someone else's is under way. */
  orExpired?: boolean;
}

function fingerprint(log: QueryLog, settings: WarmingSettings): string {
  return digest(
    JSON.stringify([
      log.scope,
      settings.WEB_ANALYTICS_WARMING_DAYS,
      settings.WEB_ANALYTICS_WARMING_SELECTION_TTL_SECONDS,
      settings.WEB_ANALYTICS_WARMING_MAX_SHAPES,
      settings.WEB_ANALYTICS_WARMING_MIN_QUERY_COUNT,
      settings.WEB_ANALYTICS_WARMING_MAX_SHAPES_PER_PROJECT,
    ]),
  );
}

export function isFresh({ host, log }: Selecting, manifest: Manifest, settings: WarmingSettings): boolean {
  // Lambda's clock may be a little behind the schedule's, but a selection from the far future is nonsense.
  const age = host.now().getTime() - Date.parse(manifest.selected_at);
  const ttl = settings.WEB_ANALYTICS_WARMING_SELECTION_TTL_SECONDS * SECOND;
  return manifest.fingerprint === fingerprint(log, settings) && age > -HOUR && age < ttl;
}

/**
 * Streams the selection to `consume`, from the cache or else from a scan, of which one runs at a time. If a
 * stream breaks off and there is another source, `consume` is called again and gets that one from its start.
 */
export async function useSelection<Result>(
  selecting: Selecting,
  wanted: Wanted,
  consume: (selection: Selection) => Promise<Result>,
): Promise<Result> {
  const { host, db, cache } = selecting;
  const passedOver = new Set<string | undefined>(wanted.refresh ? [(await findManifest(cache))?.id] : []);
  let release: (() => Promise<void>) | undefined;
  let leaseWasHeld = false;
  let scanFailure: unknown;
  try {
    for (;;) {
      const cached = await findManifest(cache);
      const fresh = cached && isFresh(selecting, cached, wanted.settings);
      if (cached && !passedOver.has(cached.id) && (fresh || (wanted.orExpired && (leaseWasHeld || scanFailure)))) {
        try {
          return await consume({
            source: fresh ? "cache" : "expired",
            selected_at: cached.selected_at,
            shapes: readShapes(cache, cached),
          });
        } catch (error) {
          if (!(error instanceof CacheMiss)) throw error;
          passedOver.add(cached.id);
        }
      } else if (scanFailure) {
        throw scanFailure;
      } else if (release) {
        const scanned = await scanFor(selecting, wanted, consume);
        if ("result" in scanned) return scanned.result;
        scanFailure = scanned.failure;
      } else {
        if (wanted.remainingMs() < 2 * MINUTE) throw new ServiceError("The selection", "another scan is still running");
        if (leaseWasHeld) await sleep(SECOND / 2);
        // Either way the cache is read again: the last holder may just have filled it.
        release = await takeScanLease(db, host.now(), wanted.remainingMs());
        if (!release && !leaseWasHeld)
          host.log("warn", "another scan of the query log is running, or died in the last 15 minutes");
        leaseWasHeld = !release;
      }
    }
  } finally {
    await release?.();
  }
}

/** Scans into the cache and to `consume` at once, so that neither waits on the other's health. */
async function scanFor<Result>(
  { host, log, cache }: Selecting,
  { settings, asOf, remainingMs }: Wanted,
  consume: (selection: Selection) => Promise<Result>,
): Promise<{ result: Result } | { failure: unknown }> {
  const now = host.now();
  await roll(log, lookbackStart(settings.WEB_ANALYTICS_WARMING_DAYS, now), now, {
    minHours: 1,
    budgetMs: remainingMs() / 2,
  }).catch((error) => host.log("warn", "the rollup is behind; reading the log directly", { error: messageOf(error) }));
  const seconds = Math.min(MAX_SCAN_SECONDS, Math.floor((remainingMs() - MINUTE) / SECOND));
  const selected_at = asOf.toISOString();
  const stored = storeShapes(cache, scanSelection(log, settings, now, Math.max(seconds, 1)), {
    fingerprint: fingerprint(log, settings),
    selected_at,
    expires_at: plus(asOf, settings.WEB_ANALYTICS_WARMING_SELECTION_TTL_SECONDS * SECOND).toISOString(),
  });
  host.count("SelectionScans");

  let failure: unknown;
  const next = (): Promise<IteratorResult<Shape>> =>
    stored.next().catch((error) => {
      failure = error;
      throw error;
    });
  // An iterator with no `return`: a consumer that stops early does not end the scan, which is then finished here.
  const shapes = { [Symbol.asyncIterator]: () => ({ next }) };
  const [consumed] = await Promise.allSettled([consume({ source: "scan", selected_at, shapes })]);
  await Promise.allSettled([Array.fromAsync(shapes, () => null)]);

  if (failure) {
    host.count("SelectionFailures");
    host.log("error", "selection scan failed", { error: messageOf(failure) });
    return { failure };
  }
  if (consumed.status === "rejected") throw consumed.reason;
  host.log("info", "selection scanned", { selected_at });
  return { result: consumed.value };
}
