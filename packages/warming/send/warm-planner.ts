// Gathers what the plan needs to know, and stores the warms that it gives for the sender.

import { attemptAll, messageOf } from "../../runtime/errors.ts";
import type { Host } from "../../runtime/host.ts";
import { connectQueue } from "../../runtime/queue.ts";
import { epochSeconds, SECOND } from "../../runtime/time.ts";
import { configuredEndpoint } from "../application/request.ts";
import type { PassKind } from "../forecast/due.ts";
import type { Lives } from "../forecast/ttl/lives.ts";
import { readLives } from "../forecast/ttl/lives.ts";
import { ingestLatest } from "../ingest/ingest.ts";
import { describeMissed, readLatelyMissed, USUAL_CAUSES } from "../payoff/missed.ts";
import { settlePasses } from "../payoff/settle.ts";
import { closePasses } from "../payoff/totals.ts";
import type { Selecting } from "../select/make-selection.ts";
import { connectSelecting } from "../select/make-selection.ts";
import type { Selection } from "../select/selection.ts";
import { obtainSelection } from "../select/selection.ts";
import type { WarmingSettings } from "../settings.ts";
import { readWarmingSettings } from "../settings.ts";
import type { Nudging } from "./nudges.ts";
import { post, standby } from "./nudges.ts";
import type { NewPass } from "./passes.ts";
import { endPass, markPlanned, readOpenPass, scheduledPass, startPass, sweepPasses } from "./passes.ts";
import type { KnownProject, PlannedWarm } from "./plan.ts";
import { needsForce, planWarms } from "./plan.ts";
import { withAllKnown } from "./plan-inputs.ts";
import type { NewWarm } from "./warms.ts";
import { storeWarms } from "./warms.ts";

export type WarmPlanner = Selecting & Nudging;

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
  // A pass that was stopped did not drop its warms for want of time.
  host.count(
    "WarmsDropped",
    closed.reduce((sum, { stopped, dropped }) => (stopped ? sum : sum + dropped), 0),
  );
}

/** It only tells people. Warming goes on, since its warms are what can show that the cache has been mended. */
async function warnOfMisses({ host, db }: WarmPlanner): Promise<void> {
  const lately = await readLatelyMissed(db, host.now());
  if (!lately?.isAlarming) return;
  host.count("WarmsMissed");
  host.log("warn", `in the last day, ${describeMissed(lately.missed)}. ${USUAL_CAUSES}`);
}

/** Stores a pass's warms, and calls for a sender. Gives why there is no pass, if so. */
export async function planPass(
  planner: WarmPlanner,
  pass: NewPass,
  remainingMs: () => number,
): Promise<string | undefined> {
  const { host, db } = planner;
  const settings = await readWarmingSettings(db);
  if (!settings.WARMING_ENABLED) return "WEB_ANALYTICS_WARMING_ENABLED is off";
  // Also for an application that takes the selection from the API, and does its own warming.
  await ingestLatest(planner);
  if (!host.env.WARM_URL) return "WARM_URL is not set";
  // A mistake here would otherwise show only as the sender's dead letters, hours later.
  configuredEndpoint(host.env);
  if (pass.ends_at <= host.now()) return "the pass's hour is over";

  if (await startPass(db, pass, settings, host.now())) {
    await storePlan(planner, pass, settings, remainingMs).catch(async (error) => {
      await endPass(db, pass.id, { stopped: messageOf(error) }, host.now());
      throw error;
    });
  }
  // Also when the rule has fired twice: the first planner may have died just before this.
  const open = await readOpenPass(db, host.now());
  if (open) await post(planner, { until: open.ends_at }, standby(planner, open.ends_at));
}

async function storePlan(
  planner: WarmPlanner,
  pass: NewPass,
  settings: WarmingSettings,
  remainingMs: () => number,
): Promise<void> {
  const { host, db } = planner;
  await using selection = await obtainSelection(planner, { settings, asOf: pass.time, remainingMs, mayLag: true });
  const { plan } = await planSelection(planner, selection, settings, pass.kind);
  const now = host.now();

  async function* rows(): AsyncGenerator<NewWarm> {
    for await (const warm of withQueries(selection, plan, now)) {
      const { position, project_id, variant_id, cost_ms, force, fate } = warm;
      const outcome = fate === "backed_off" ? fate : null;
      yield {
        position,
        project_id,
        variant_id,
        chance: warm.read_chance,
        cost_ms,
        force,
        outcome,
        project_failed: warm.project_failed_at > 0,
        query: outcome ? null : warm.query,
        life_seconds: warm.life,
        clock: warm.clock,
        covered_until: warm.fresh_until ? new Date(warm.fresh_until * SECOND) : null,
      };
    }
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
  lives: Lives;
}

async function planSelection(
  { host, db, log, store }: Selecting,
  { manifest, pieces }: Selection,
  settings: WarmingSettings,
  kind: PassKind,
): Promise<Planned> {
  const [lives, now] = [await readLives(db, log.profile, settings), host.now()];
  async function* known(): AsyncGenerator<KnownProject[]> {
    for await (const projects of pieces()) yield await withAllKnown({ store, lives, manifest, now }, projects);
  }
  const planning = { kind, now: epochSeconds(now), settings, model: manifest.model, forecastsReads: true };
  return { plan: await planWarms(known(), planning), lives };
}

export type ListedWarm = PlannedWarm & { position: number; variant_id: string; query: string; force: boolean };

/** Goes through the selection again, in the order that the plan saw, since all of its queries at once might not fit in memory. */
async function* withQueries(selection: Selection, plan: PlannedWarm[], now: Date): AsyncGenerator<ListedWarm> {
  const positions = new Int32Array(plan.reduce((most, { index }) => Math.max(most, index + 1), 0)).fill(-1);
  for (const [position, { index }] of plan.entries()) positions[index] = position;
  let index = 0;
  for await (const projects of selection.pieces()) {
    for (const { variant_id, query } of projects.flatMap(({ shapes }) => shapes).flatMap(({ variants }) => variants)) {
      const position = positions[index++] ?? -1;
      const warm = plan[position];
      if (warm) yield { ...warm, position, variant_id, query, force: needsForce(warm.fresh_until, epochSeconds(now)) };
    }
  }
}

export interface Preview {
  /** Those that fit the limits by their estimates, in the order of sending. */
  warms: ListedWarm[];
  over_budget: number;
  backed_off: number;
  lives: Lives;
}

/** What a pass would warm now. It records no pass and sends no warm, but with no fresh selection it makes and caches one. */
export async function previewPass(
  selecting: Selecting,
  kind: PassKind,
  progress?: (text: string) => void,
): Promise<Preview> {
  const { host, db } = selecting;
  const settings = await readWarmingSettings(db);
  await ingestLatest(selecting);
  const wanted = { settings, asOf: host.now(), remainingMs: () => Infinity, mayLag: true, progress };
  await using selection = await obtainSelection(selecting, wanted);
  const { plan, lives } = await planSelection(selecting, selection, settings, kind);
  const fitting = plan.filter(({ fate }) => fate === "fits");
  const warms = await Array.fromAsync(withQueries(selection, fitting, host.now()));
  return {
    warms: warms.sort((a, b) => a.position - b.position),
    over_budget: plan.filter(({ fate }) => fate === "over_budget").length,
    backed_off: plan.filter(({ fate }) => fate === "backed_off").length,
    lives,
  };
}
