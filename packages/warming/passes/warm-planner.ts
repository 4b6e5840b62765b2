import { randomUUID } from "node:crypto";
import { messageOf } from "../../runtime/errors.ts";
import { stableFraction } from "../../runtime/hash.ts";
import type { Host } from "../../runtime/host.ts";
import { connectQueue, MAX_DELAY_SECONDS, type Message, type Send } from "../../runtime/queue.ts";
import { floorTo, HOUR, plus } from "../../runtime/time.ts";
import { connectSelecting, type Selecting, useSelection } from "../selection/selection.ts";
import type { Shape } from "../selection/shape.ts";
import { readWarmingSettings } from "../settings.ts";
import { recordPassSize, startPass, stopPass, type WarmMessage } from "./passes.ts";

/** A project with more than this takes several messages. */
const MESSAGE_BYTES = 200_000;

type WarmPlanner = Selecting & { warm: Send };

export function connectWarmPlanner(host: Host): WarmPlanner {
  return { ...connectSelecting(host), warm: connectQueue(host.env, "warm") };
}

interface PassPlan {
  id: string;
  /** The pass's hour starts here. */
  time: Date;
  /** Start each project at its own offset, so that its results do not all expire with the others'. */
  spread: boolean;
}

export function scheduledPass(eventTime: Date): PassPlan {
  const time = floorTo(eventTime, HOUR);
  return { id: time.toISOString(), time, spread: true };
}

export function manualPass(now: Date): PassPlan {
  return { id: `manual-${randomUUID()}`, time: now, spread: false };
}

/** Fans the selection out to the warm queue. Gives why it did not, if so. */
export async function planPass(
  planner: WarmPlanner,
  plan: PassPlan,
  remainingMs: () => number,
): Promise<string | undefined> {
  const { host, db } = planner;
  const settings = await readWarmingSettings(db);
  if (!settings.WEB_ANALYTICS_WARMING_ENABLED) return "WEB_ANALYTICS_WARMING_ENABLED is off";
  if (!host.env.WARM_URL) return "WARM_URL is not set";
  if (!(await startPass(db, plan.id, plus(plan.time, HOUR), host.now())))
    return "this pass has been planned, or its hour is over";

  let count = 0;
  try {
    await useSelection(
      planner,
      { settings, asOf: plan.time, remainingMs, orExpired: true },
      async ({ shapes, source }) => {
        count = 0;
        await planner.warm(messages(plan, shapes, () => count++));
        host.log("info", "warm pass planned", { pass: plan.id, shapes: count, selection: source });
      },
    );
  } catch (error) {
    // What was sent is still worth warming.
    if (!count) await stopPass(db, plan.id, messageOf(error), host.now());
    throw error;
  }
  await recordPassSize(db, plan.id, count);
}

async function* messages(plan: PassPlan, shapes: AsyncIterable<Shape>, onShape: () => void): AsyncGenerator<Message> {
  const toMessage = (work: WarmMessage): Message => ({
    body: JSON.stringify(work),
    delaySeconds: plan.spread ? stableFraction(`warm:${work.project_id}`) * MAX_DELAY_SECONDS : 0,
  });
  let work: WarmMessage | undefined;
  let bytes = 0;
  for await (const { project_id, shape_id, query } of shapes) {
    if (work?.project_id !== project_id || bytes > MESSAGE_BYTES) {
      if (work) yield toMessage(work);
      [work, bytes] = [{ pass_id: plan.id, project_id, shapes: [] }, 0];
    }
    work.shapes.push({ shape_id, query });
    bytes += Buffer.byteLength(query) + 50;
    onShape();
  }
  if (work) yield toMessage(work);
}
