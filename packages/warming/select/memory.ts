// How far past its lookback a stage's selection reads. forecast/memory.ts says why it would.

import sql from "sql-template-tag";
import * as z from "zod";
import { counted } from "../../presentation/words.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { Host } from "../../runtime/host.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import { DAY, plus } from "../../runtime/time.ts";
import { memoryDays } from "../forecast/memory.ts";
import { readObservation } from "../forecast/ttl/observation.ts";
import { estimateGigabytes } from "../ingest/estimate.ts";
import type { Reader } from "../ingest/reader.ts";
import { rolledSlices } from "../ingest/roll.ts";
import { lookbackStart, sealedSlices, spansOf } from "../ingest/spans.ts";
import type { WarmingSettings } from "../settings.ts";
import { userName } from "../settings.ts";
import type { Memory } from "./pieces.ts";

async function hasWarmedByForecast(db: Postgres, since: Date): Promise<boolean> {
  const passes = await db.rows(
    z.unknown(),
    sql`select from warm_passes where by_forecast and shapes > 0 and started_at > ${since} limit 1`,
  );
  return passes.length > 0;
}

/** Null if the selection is to look back DAYS and no further. */
export async function findMemory(
  { host, db }: { host: Host; db: Postgres },
  reader: Reader,
  settings: WarmingSettings,
  now: Date,
): Promise<Memory | null> {
  const days = memoryDays(settings, (await readObservation(db))?.logs_hits ?? false);
  if (days === settings.DAYS || !(await hasWarmedByForecast(db, plus(now, -days * DAY)))) return null;

  const [from, lookback] = [lookbackStart(days, now), lookbackStart(settings.DAYS, now)];
  const held = await rolledSlices(reader, from);
  const missing = sealedSlices(from, now).filter((slice) => slice < lookback && !held.has(slice));
  const estimated_gb = await estimateGigabytes(reader, spansOf(missing)).catch((error) => {
    host.log("warn", "the size of the older log could not be estimated, so it is not read", {
      error: messageOf(error),
    });
    return null;
  });
  return { days, held_back: estimated_gb === null || estimated_gb > settings.MEMORY_GB, estimated_gb };
}

/** Undefined unless the memory is held back. */
export function describeHeldBack(found: Memory | null | undefined, settings: WarmingSettings): string | undefined {
  if (!found?.held_back) return undefined;
  const why =
    found.estimated_gb === null
      ? "The size of that part of the log could not be estimated, so it was not read."
      : `Reading the rest from the log would take about ${Number(found.estimated_gb.toPrecision(2))} GB, which is over ${userName("MEMORY_GB")}.`;
  return `Warming should remember requests for ${counted(found.days, "day")}, but past the last ${settings.DAYS} it has only what the rollup holds. ${why} Until the rollup holds them all, warming may spare less than in its first week. If there is no rollup, \`forerunner migrate --rollup\` creates it.`;
}
