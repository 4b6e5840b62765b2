import type { Invocation } from "../../runtime/handlers.ts";
import { floorTo, HOUR, MINUTE } from "../../runtime/time.ts";
import { roll, STEP_HOURS } from "../demand/rollup.ts";
import { readWarmingSettings } from "../settings.ts";
import { fetchManifest } from "./cache.ts";
import { lookbackStart } from "./choose.ts";
import { takeScanLease } from "./lease.ts";
import { isFresh, type Selecting, useSelection } from "./selection.ts";

/** The hourly run: refreshes the cached selection if it has expired or its settings have changed, and keeps the rollup up. */
export async function runSelector(selecting: Selecting, time: Date, invocation: Invocation): Promise<void> {
  const { host, db, log, cache } = selecting;
  const remainingMs = (): number => invocation.getRemainingTimeInMillis();
  const settings = await readWarmingSettings(db);
  if (!settings.WEB_ANALYTICS_WARMING_ENABLED) return;

  // With Redis down this throws: a scan that cannot be cached would serve nobody, and the warm planner makes its own.
  const cached = await fetchManifest(cache);
  if (!cached || !isFresh(selecting, cached, settings)) {
    await useSelection(selecting, { settings, asOf: floorTo(time, HOUR), remainingMs }, async () => {});
  }

  const release = remainingMs() > 2 * MINUTE && (await takeScanLease(db, host.now(), remainingMs()));
  if (!release) return;
  const from = lookbackStart(settings.WEB_ANALYTICS_WARMING_DAYS, host.now());
  await roll(log, from, host.now(), { minHours: STEP_HOURS + 1, budgetMs: remainingMs() - MINUTE }).finally(release);
}
