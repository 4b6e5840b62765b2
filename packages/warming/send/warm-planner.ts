// Gathers what the plan needs to know, and stores the warms that it gives for the sender.

import { attemptAll, messageOf } from "../../runtime/errors.ts";
import type { Host } from "../../runtime/host.ts";
import { connectQueue } from "../../runtime/queue.ts";
import { epochSeconds } from "../../runtime/time.ts";
import { configuredEndpoint } from "../application/request.ts";
import type { Ttls } from "../forecast/ttl/ttls.ts";
import { readTtls } from "../forecast/ttl/ttls.ts";
import { ALL_PROJECTS, noteChange } from "../ingest/changes.ts";
import { ingestLatest } from "../ingest/ingest.ts";
import { describeMissed, readLatelyMissed, USUAL_CAUSES } from "../payoff/missed.ts";
import { settlePasses } from "../payoff/settle.ts";
import { closePasses } from "../payoff/totals.ts";
import type { Selecting, Wanted } from "../select/make-selection.ts";
import { connectSelecting } from "../select/make-selection.ts";
import type { Selection } from "../select/selection.ts";
import { obtainSelection } from "../select/selection.ts";
import type { WarmingSettings } from "../settings.ts";
import { readWarmingSettings } from "../settings.ts";
import type { Preview } from "./listing.ts";
import { listWarms, newWarm, previewOf } from "./listing.ts";
import type { NewPass } from "./passes.ts";
import { endPass, lastEnd, markPlanned, readOpenPasses, scheduledPass, startPass, sweepPasses } from "./passes.ts";
import type { KnownProject, PlannedWarm } from "./plan.ts";
import { planWarms } from "./plan.ts";
import { withAllKnown } from "./plan-inputs.ts";
import type { Waking } from "./wake-ups.ts";
import { post, standby } from "./wake-ups.ts";
import type { NewWarm } from "./warms.ts";
import { storeWarms } from "./warms.ts";

export type WarmPlanner = Selecting & Waking;

export function connectWarmPlanner(host: Host): WarmPlanner {
  return { ...connectSelecting(host), warm: connectQueue(host, "warm") };
}

/** The hourly run. Tidying up goes on while warming is off. */
export async function runWarmPlanner(planner: WarmPlanner, time: Date, remainingMs: () => number): Promise<void> {
  const { host, db } = planner;
  await attemptAll(
    () => planPass(planner, scheduledPass(time), remainingMs),
    () => closeAndReport(planner),
    () => sweepPasses(db, host.now()),
    () =>
      settlePasses(planner).catch((error) =>
        host.log("warn", "the payoff of past passes is left for later", { error: messageOf(error) }),
      ),
    () => warnOfMisses(planner),
  );
}

async function closeAndReport({ host, db }: WarmPlanner): Promise<void> {
  const closed = await closePasses(db, host.now());
  for (const { id, ...outcome } of closed) host.log("info", "warm pass ended", { pass: id, ...outcome });
  // A pass that was stopped did not drop its warms because time ran out.
  host.count(
    "WarmsDropped",
    closed.reduce((sum, { stopped, dropped }) => (stopped ? sum : sum + dropped), 0),
  );
}

/** Raises the alarm, but stops nothing: only further warms can show that the cache has been fixed. */
async function warnOfMisses({ host, db }: WarmPlanner): Promise<void> {
  const lately = await readLatelyMissed(db, host.now());
  if (!lately?.isAlarming) return;
  host.count("WarmsMissed");
  host.log("warn", `in the latest passes, ${describeMissed(lately.missed)}. ${USUAL_CAUSES}`);
}

/** Stores a pass's warms, and wakes the warmer. If it starts no pass, it gives the reason. */
export async function planPass(
  planner: WarmPlanner,
  pass: NewPass,
  remainingMs: () => number,
  progress?: Wanted["progress"],
): Promise<string | undefined> {
  const { host, db } = planner;
  const settings = await readWarmingSettings(db);
  if (!settings.WARMING_ENABLED) return "WARMING_ENABLED is off";
  // This comes before the check of WARM_URL, since an application may take the selection from the API and warm by itself.
  await ingestLatest(planner);
  if (!host.env.WARM_URL) return "WARM_URL is not set";
  // A mistake in WARM_URL or the profile would otherwise show only as the sender's dead letters, hours later.
  configuredEndpoint(host.env);
  if (pass.ends_at <= host.now()) return "the pass's hour is over";

  if (pass.force) await noteChange(db, ALL_PROJECTS, host.now());
  if (await startPass(db, pass, settings, host.now())) {
    await storePlan(planner, pass, { settings, asOf: pass.time, remainingMs, mayLag: true, progress }).catch(
      async (error) => {
        await endPass(db, pass.id, { stopped: messageOf(error) }, host.now());
        throw error;
      },
    );
  }
  // This is done for a repeated schedule event too, since the first planner may have died just before this line.
  const open = await readOpenPasses(db, host.now());
  if (open.length) await post(planner, { until: lastEnd(open) }, standby(planner, lastEnd(open)));
}

async function storePlan(planner: WarmPlanner, pass: NewPass, wanted: Wanted): Promise<void> {
  const { host, db } = planner;
  const { settings } = wanted;
  await using selection = await obtainSelection(planner, wanted);
  const { plan } = await planSelection(planner, selection, settings, pass);
  async function* rows(): AsyncGenerator<NewWarm> {
    for await (const warm of listWarms(selection.pieces(), plan, host.now())) yield newWarm(warm);
  }
  await storeWarms(db, pass.id, rows());
  const payoffBy = {
    hitsSeen: selection.manifest.model.hits_seen,
    byForecast: pass.kind !== "whole" && settings.MIN_CHANCE > 0,
  };
  await markPlanned(db, pass, payoffBy, host.now());
  host.log("info", "warm pass planned", { pass: pass.id, warms: plan.length, selection: selection.source });
}

interface Planned {
  plan: PlannedWarm[];
  ttls: Ttls;
}

async function planSelection(
  { host, db, log, store }: Selecting,
  { manifest, pieces }: Selection,
  settings: WarmingSettings,
  { kind, force }: Pick<NewPass, "kind" | "force">,
): Promise<Planned> {
  const [ttls, now] = [await readTtls(db, log.profile, settings), host.now()];
  const sources = { store, ttls, readAt: new Date(manifest.read_at), now, hasChanged: force };
  async function* known(): AsyncGenerator<KnownProject[]> {
    for await (const projects of pieces()) yield await withAllKnown(sources, projects);
  }
  const planning = { kind, now: epochSeconds(now), settings, model: manifest.model, forecastsReads: true };
  return { plan: await planWarms(known(), planning), ttls };
}

/** What a pass would warm now. It records no pass and sends no warm, but with no fresh selection it makes and caches one. */
export async function previewPass(
  selecting: Selecting,
  pass: Pick<NewPass, "kind" | "force">,
  progress?: Wanted["progress"],
): Promise<Preview> {
  const { host, db } = selecting;
  await ingestLatest(selecting);
  const settings = await readWarmingSettings(db);
  const wanted = { settings, asOf: host.now(), remainingMs: () => Infinity, mayLag: true, progress };
  await using selection = await obtainSelection(selecting, wanted);
  const { plan, ttls } = await planSelection(selecting, selection, settings, pass);
  const fitting = plan.filter(({ fate }) => fate === "fits");
  return previewOf(plan, await Array.fromAsync(listWarms(selection.pieces(), fitting, host.now())), ttls);
}
