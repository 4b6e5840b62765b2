import { attemptAll } from "../../runtime/errors.ts";
import type { Invocation } from "../../runtime/handlers.ts";
import { floorTo, HOUR, MINUTE } from "../../runtime/time.ts";
import { openReader } from "../ingest/reader.ts";
import { roll } from "../ingest/roll.ts";
import { lookbackStart } from "../ingest/spans.ts";
import { readWarmingSettings } from "../settings.ts";
import { eraseDeleted } from "./erase.ts";
import { takeLogLease } from "./lease.ts";
import type { Selecting } from "./make-selection.ts";
import { fetchManifest } from "./redis-copy.ts";
import { isFresh, obtainSelection } from "./selection.ts";

/** The hourly run. Erasing goes on while warming is off. */
export async function runSelector(selecting: Selecting, time: Date, invocation: Invocation): Promise<void> {
  await attemptAll(
    () => eraseDeleted(selecting),
    () => keepUp(selecting, time, () => invocation.getRemainingTimeInMillis()),
  );
}

/** Makes a selection if the cached one has expired or its settings have changed. Otherwise it fills the rollup. */
async function keepUp(selecting: Selecting, time: Date, remainingMs: () => number): Promise<void> {
  const { host, db, log, cache } = selecting;
  const settings = await readWarmingSettings(db);
  if (!settings.WARMING_ENABLED) return;

  // With Redis down this throws: a selection that cannot be cached would serve nobody, and the warm planner makes its own.
  const cached = await fetchManifest(cache);
  if (!cached || !isFresh(selecting, cached, settings)) {
    await using _ = await obtainSelection(selecting, { settings, asOf: floorTo(time, HOUR), remainingMs });
    return;
  }
  await using lease = await takeLogLease(host, db);
  const from = lookbackStart(settings.DAYS, host.now());
  if (lease) await roll(await openReader(log, db, settings), from, host.now(), remainingMs() - MINUTE);
}
