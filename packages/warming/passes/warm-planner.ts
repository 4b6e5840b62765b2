import { attemptAll, messageOf } from "../../runtime/errors.ts";
import type { Host } from "../../runtime/host.ts";
import type { Send } from "../../runtime/queue.ts";
import { connectQueue } from "../../runtime/queue.ts";
import { startOffset } from "../forecast/timing.ts";
import type { Selecting } from "../selection/make.ts";
import { connectSelecting } from "../selection/make.ts";
import { obtainSelection } from "../selection/selection.ts";
import { readWarmingSettings } from "../settings.ts";
import type { Choice, PlannedWarm } from "./choose-warms.ts";
import { chooseWarms } from "./choose-warms.ts";
import type { PassPlan } from "./passes.ts";
import { scheduledPass, startPass, stopPass, sweepPasses, takeDropped, toMessage } from "./passes.ts";
import { settlePasses } from "./settle.ts";
import { openPass, storeWarms } from "./warms.ts";

export type WarmPlanner = Selecting & { warm: Send };

export function connectWarmPlanner(host: Host): WarmPlanner {
  return { ...connectSelecting(host), warm: connectQueue(host.env, "warm") };
}

/** The hourly run. Tidying up goes on while warming is off. */
export async function runWarmPlanner(planner: WarmPlanner, time: Date, remainingMs: () => number): Promise<void> {
  const { host, db } = planner;
  await attemptAll(
    () => planPass(planner, scheduledPass(time), remainingMs),
    async () => host.count("WarmsDropped", await takeDropped(db, host.now())),
    () => sweepPasses(db, host.now()),
    () =>
      settlePasses(planner).catch((error) =>
        host.log("warn", "the payoff of past passes is left for later", { error: messageOf(error) }),
      ),
  );
}

/** Stores a pass's warms, and sends a message for each project among them. Gives why it did not, if so. */
export async function planPass(
  planner: WarmPlanner,
  plan: PassPlan,
  remainingMs: () => number,
): Promise<string | undefined> {
  const { host, db } = planner;
  const settings = await readWarmingSettings(db);
  if (!settings.WEB_ANALYTICS_WARMING_ENABLED) return "WEB_ANALYTICS_WARMING_ENABLED is off";
  if (!host.env.WARM_URL) return "WARM_URL is not set";
  const started = await startPass(db, plan, settings, host.now());
  if (!started) return "this pass has been planned, or its hour is over";

  let starts: Date[];
  try {
    await using selection = await obtainSelection(planner, { settings, asOf: plan.time, remainingMs, orExpired: true });
    const { warms, ...unsent } = await chooseWarms(planner, selection, settings, plan);
    const projects = await storeWarms(db, plan.id, warms);
    // Behind a limit on requests, projects that start early must not use it up ahead of better ones.
    const offsets = projects.map((id) => (plan.scheduled && !started.rate_limited ? startOffset(id) : 0));
    starts = await openPass(
      db,
      plan,
      { ...unsent, projects, offsets, hits_seen: selection.manifest.model.hits_seen },
      host.now(),
    );
    host.log("info", "warm pass planned", { pass: plan.id, projects: projects.length, selection: selection.source });
  } catch (error) {
    await stopPass(db, plan.id, messageOf(error), host.now());
    throw error;
  }
  await planner.warm(starts.map((at, seat) => toMessage({ pass_id: plan.id, at, seat }, host.now())));
}

/** What a pass would warm now, best first. */
export async function previewPass(
  selecting: Selecting,
  plan: PassPlan,
  remainingMs: () => number,
): Promise<Omit<Choice, "warms"> & { warms: PlannedWarm[] }> {
  const settings = await readWarmingSettings(selecting.db);
  await using selection = await obtainSelection(selecting, { settings, asOf: plan.time, remainingMs, orExpired: true });
  const choice = await chooseWarms(selecting, selection, settings, plan);
  return { ...choice, warms: (await Array.fromAsync(choice.warms)).sort((a, b) => b.worth - a.worth) };
}
