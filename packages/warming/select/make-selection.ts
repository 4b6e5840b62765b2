// Makes a selection from the log and the rollup, learns its forecast, and caches both. What the log showed of the
// cache goes to Postgres, since it must outlast the selection.

import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { mayPassOnRetry } from "../../runtime/clickhouse-errors.ts";
import { messageOf } from "../../runtime/errors.ts";
import { digest } from "../../runtime/hash.ts";
import type { Host } from "../../runtime/host.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import { connectPostgres, WARMING_TERMS } from "../../runtime/postgres.ts";
import type { Spool } from "../../runtime/spool.ts";
import { epochSeconds, MINUTE, plus, SECOND } from "../../runtime/time.ts";
import { learn } from "../forecast/learn.ts";
import { readAnsweredLife } from "../forecast/ttl/answers.ts";
import { livesOf } from "../forecast/ttl/lives.ts";
import { conclude, noSigns, readObservation, storeObservation } from "../forecast/ttl/observation.ts";
import type { QueryLog } from "../ingest/query-log.ts";
import { connectQueryLog, MAX_READ_SECONDS } from "../ingest/query-log.ts";
import { openReader } from "../ingest/reader.ts";
import { roll } from "../ingest/roll.ts";
import { lookbackStart } from "../ingest/spans.ts";
import type { WarmingSettings } from "../settings.ts";
import type { Sampled } from "./choose.ts";
import { chooseShapes } from "./choose.ts";
import { cutParams } from "./cut.ts";
import { findMemory } from "./memory.ts";
import type { Manifest, Spooled } from "./pieces.ts";
import { packShapes, spooled } from "./pieces.ts";
import type { Cache } from "./redis-copy.ts";
import { connectCache, noteCacheFailure, publishSelection } from "./redis-copy.ts";

export interface Selecting {
  host: Host;
  db: Postgres;
  log: QueryLog;
  cache: Cache;
}

export function connectSelecting(host: Host): Selecting {
  return {
    host,
    db: connectPostgres(host.env, WARMING_TERMS),
    log: connectQueryLog(host.env),
    cache: connectCache(host),
  };
}

export interface Wanted {
  settings: WarmingSettings;
  /** The time that a new selection's age counts from. */
  asOf: Date;
  remainingMs(): number;
  refresh?: boolean;
  /** Take the expired selection when the log cannot be read, or while someone else is reading it. */
  orExpired?: boolean;
}

export function fingerprint(log: QueryLog, settings: WarmingSettings): string {
  return digest(
    JSON.stringify([
      log.scope,
      cutParams(settings),
      settings.DAYS,
      settings.SELECTION_TTL_SECONDS,
      settings.FRESH_SECONDS,
      log.profile.fresh,
      log.profile.dates,
      settings.BLOCKLIST,
    ]),
  );
}

/** The selection is returned even if Redis is down, and so cannot cache it. */
export async function makeSelection(selecting: Selecting, wanted: Wanted): Promise<Spooled> {
  const { host, cache } = selecting;
  const read = (): Promise<Spooled> => spooled("scan", (spool) => select(selecting, wanted, spool));
  host.count("SelectionScans");
  const made = await read()
    .catch(async (error) => {
      if (!mayPassOnRetry(error) || wanted.remainingMs() <= 2 * MINUTE) throw error;
      await sleep(SECOND);
      return read();
    })
    .catch((error) => {
      host.count("SelectionFailures");
      host.log("error", "selection failed", { error: messageOf(error) });
      throw error;
    });
  host.log("info", "selection made", { selected_at: made.manifest.selected_at, shapes: made.manifest.shapes });
  await publishSelection(cache, made.manifest, made.spool).catch((error) => noteCacheFailure(cache, error));
  return made;
}

async function select(
  { host, db, log }: Selecting,
  { settings, asOf, remainingMs }: Wanted,
  spool: Spool,
): Promise<Manifest> {
  const now = host.now();
  const reader = await openReader(log, db, settings);
  await roll(reader, lookbackStart(settings.DAYS, now), now, remainingMs() / 2).catch((error) =>
    host.log(
      "warn",
      "the rollup could not be filled, so the missing hours are read from the log; `forerunner doctor` checks its grants",
      { error: messageOf(error) },
    ),
  );
  if (reader.stored === "outdated")
    host.log("warn", "the rollup is in an old format, and is not used; run `forerunner migrate --rollup`");

  const memory = await findMemory({ host, db }, reader, settings, now);
  const seconds = Math.max(Math.min(MAX_READ_SECONDS, Math.floor((remainingMs() - MINUTE) / SECOND)), 1);
  const sampled: Sampled = { sample: [], signs: noSigns(log.profile) };
  const contents = await packShapes(chooseShapes(reader, { settings, memory, now, seconds }, sampled), spool);
  const observation = conclude(sampled.signs, now, await readObservation(db));
  await storeObservation(db, observation);
  const { usual, logs_hits } = livesOf(log.profile, settings, observation, await readAnsweredLife(db));
  return {
    id: randomUUID(),
    scope: log.scope,
    fingerprint: fingerprint(log, settings),
    selected_at: asOf.toISOString(),
    expires_at: plus(asOf, settings.SELECTION_TTL_SECONDS * SECOND).toISOString(),
    read_at: now.toISOString(),
    dates: log.profile.dates,
    memory,
    model: learn({ sample: sampled.sample, hitsSeen: logs_hits }, epochSeconds(now), usual.life_seconds),
    ...contents,
  };
}
