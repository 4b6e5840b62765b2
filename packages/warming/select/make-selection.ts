// Brings the demand store up to date, makes a selection from it, learns its forecast, and caches both. What the demand
// showed of the cache goes to Postgres, since it must outlast the selection.

import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import sql from "sql-template-tag";
import * as z from "zod";
import { mayPassOnRetry } from "../../runtime/clickhouse-errors.ts";
import { messageOf } from "../../runtime/errors.ts";
import { digest } from "../../runtime/hash.ts";
import type { Host } from "../../runtime/host.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import type { Spool } from "../../runtime/spool.ts";
import { DAY, DAY_SECONDS, epochSeconds, floorTo, HOUR, MINUTE, plus, SECOND } from "../../runtime/time.ts";
import { learn } from "../forecast/learn.ts";
import { memoryDays } from "../forecast/memory.ts";
import { readAnsweredTtl } from "../forecast/ttl/answers.ts";
import { conclude, noEvidence, readObservation, storeObservation } from "../forecast/ttl/observation.ts";
import { ttlsOf } from "../forecast/ttl/ttls.ts";
import type { ConfiguredLog } from "../ingest/configured-log.ts";
import type { Ingesting } from "../ingest/ingest.ts";
import { catchUp, connectIngesting } from "../ingest/ingest.ts";
import { readExtent } from "../ingest/slices.ts";
import { lookbackStart } from "../ingest/spans.ts";
import type { WarmingSettings } from "../settings.ts";
import type { Choosing, Sampled } from "./choose.ts";
import { chooseShapes } from "./choose.ts";
import { storeForecast } from "./forecasts.ts";
import type { Manifest, Spooled } from "./pieces.ts";
import { packShapes, spooled } from "./pieces.ts";
import type { Cache } from "./redis-copy.ts";
import { connectCache, noteCacheFailure, publishSelection } from "./redis-copy.ts";

/** Of a function's time, this much is kept for the ingest's last step and for the selection itself. */
const KEPT_BACK = 6 * MINUTE;

export interface Selecting extends Ingesting {
  db: Postgres;
  cache: Cache;
}

export function connectSelecting(host: Host): Selecting {
  const ingesting = connectIngesting(host);
  return { ...ingesting, db: ingesting.store.db, cache: connectCache(host) };
}

export interface Wanted {
  settings: WarmingSettings;
  /** The time that a new selection's age counts from. */
  asOf: Date;
  remainingMs(): number;
  /** Make a new one, and look for late rows in all of the days that it counts. */
  refresh?: boolean;
  /**
   * For a pass, which should go on with older data rather than fail. If the log cannot be read, a store that is up to a day
   * behind is used. If another caller is making a selection, the expired one is used.
   */
  mayLag?: boolean;
  progress?(text: string): void;
}

export function fingerprint({ scope, profile }: ConfiguredLog, settings: WarmingSettings): string {
  return digest(
    JSON.stringify([
      scope,
      settings.MIN_QUERY_COUNT,
      settings.MAX_SHAPES_PER_PROJECT,
      settings.MAX_SHAPES,
      settings.DAYS,
      settings.SELECTION_TTL_SECONDS,
      settings.FRESH_SECONDS,
      profile.fresh,
      profile.dates,
      settings.BLOCKLIST,
    ]),
  );
}

function noteFailure(host: Host, error: unknown): void {
  host.count("SelectionFailures");
  host.log("error", "selection failed", { error: messageOf(error) });
}

/** The selection is returned even if Redis is down, and so cannot cache it. */
export async function makeSelection(selecting: Selecting, wanted: Wanted): Promise<Spooled> {
  const { host, cache } = selecting;
  host.count("SelectionScans");
  const made = await spooled("scan", (spool) => select(selecting, wanted, spool)).catch((error) => {
    noteFailure(host, error);
    throw error;
  });
  host.log("info", "selection made", { selected_at: made.manifest.selected_at, shapes: made.manifest.shapes });
  await publishSelection(cache, made.manifest, made.spool).catch((error) => noteCacheFailure(cache, error));
  return made;
}

/** DAYS, or more once warming has begun to hide requests. */
async function daysToCount(db: Postgres, settings: WarmingSettings, now: Date): Promise<number> {
  const days = memoryDays(settings, (await readObservation(db))?.logs_hits ?? false);
  // The column `shapes` counts a pass's warms.
  const passes = await db.rows(
    z.unknown(),
    sql`select from warm_passes where by_forecast and shapes > 0 and started_at > ${plus(now, -days * DAY)} limit 1`,
  );
  return passes.length ? days : settings.DAYS;
}

async function readWhatIsLacking(selecting: Selecting, wanted: Wanted, from: number): Promise<void> {
  const { host, store } = selecting;
  const { refresh, remainingMs, progress } = wanted;
  const lateSeconds = refresh ? Infinity : DAY_SECONDS;
  const read = (): Promise<void> =>
    catchUp(selecting, { from, lateSeconds, remainingMs: () => remainingMs() - KEPT_BACK, progress });
  try {
    await read().catch(async (error) => {
      if (!mayPassOnRetry(error) || remainingMs() <= 2 * MINUTE) throw error;
      await sleep(SECOND);
      await read();
    });
  } catch (error) {
    const { readUntil } = await readExtent(store, from, host.now());
    if (!wanted.mayLag || readUntil <= epochSeconds(host.now()) - DAY_SECONDS) throw error;
    noteFailure(host, error);
  }
}

async function select(selecting: Selecting, wanted: Wanted, spool: Spool): Promise<Manifest> {
  const { host, db, log, store } = selecting;
  const { settings, asOf } = wanted;
  const now = host.now();
  const days = await daysToCount(db, settings, now);
  const from = lookbackStart(days, now);
  await readWhatIsLacking(selecting, wanted, from);
  const { readUntil, unreadSeconds, flaws } = await readExtent(store, from, now);

  wanted.progress?.("Selecting the queries to warm");
  const choosing: Choosing = { settings, span: [from, readUntil], lookback: lookbackStart(settings.DAYS, now) };
  const sampled: Sampled = { sample: [], evidence: noEvidence(log.profile) };
  const contents = await packShapes(chooseShapes(store, choosing, sampled), spool);
  const observation = conclude(sampled.evidence, now, await readObservation(db));
  await storeObservation(db, observation);
  const { usual, logs_hits } = ttlsOf(log.profile, settings, observation, await readAnsweredTtl(db));
  const model = learn({ sample: sampled.sample, hitsSeen: logs_hits }, readUntil, usual.life_seconds);
  await storeForecast(store, { days, model });

  const ttl = settings.SELECTION_TTL_SECONDS * SECOND;
  const restOfHour = plus(floorTo(asOf, HOUR), HOUR).getTime() - asOf.getTime();
  return {
    id: randomUUID(),
    scope: log.scope,
    fingerprint: fingerprint(log, settings),
    selected_at: asOf.toISOString(),
    expires_at: plus(asOf, unreadSeconds ? Math.min(ttl, restOfHour) : ttl).toISOString(),
    read_at: new Date(readUntil * SECOND).toISOString(),
    dates: log.profile.dates,
    memory: days > settings.DAYS ? { days } : null,
    unread_seconds: unreadSeconds,
    flaws,
    model,
    ...contents,
  };
}
