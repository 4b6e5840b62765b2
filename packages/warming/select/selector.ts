import { attemptAll } from "../../runtime/errors.ts";
import type { Invocation } from "../../runtime/handlers.ts";
import { floorTo, HOUR } from "../../runtime/time.ts";
import { sweepChanges } from "../ingest/changes.ts";
import { keptFrom, sweepDemand } from "../ingest/store.ts";
import { readWarmingSettings } from "../settings.ts";
import { eraseDeleted } from "./erase.ts";
import type { Selecting } from "./make-selection.ts";
import { fetchManifest } from "./redis-copy.ts";
import { isFresh, obtainSelection } from "./selection.ts";

/** The hourly run. Erasing and expiry go on while warming is off. */
export async function runSelector(selecting: Selecting, time: Date, invocation: Invocation): Promise<void> {
  await attemptAll(
    () => eraseDeleted(selecting),
    () => keepUp(selecting, time, () => invocation.getRemainingTimeInMillis()),
    () => sweep(selecting),
  );
}

async function sweep({ host, db }: Selecting): Promise<void> {
  const settings = await readWarmingSettings(db);
  await sweepDemand(db, settings, host.now());
  await sweepChanges(db, keptFrom(settings, host.now()));
}

/** Makes a selection if the cached one has expired or its settings have changed. */
async function keepUp(selecting: Selecting, time: Date, remainingMs: () => number): Promise<void> {
  const settings = await readWarmingSettings(selecting.db);
  if (!settings.WARMING_ENABLED) return;

  // With Redis down this throws: a selection that cannot be cached would serve nobody, and the warm planner makes its own.
  const cached = await fetchManifest(selecting.cache);
  if (cached && isFresh(selecting, cached, settings)) return;
  await using _ = await obtainSelection(selecting, { settings, asOf: floorTo(time, HOUR), remainingMs });
}
