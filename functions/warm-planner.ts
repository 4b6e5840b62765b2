import { type Handler, onSchedule } from "../packages/runtime/handlers.ts";
import type { Host } from "../packages/runtime/host.ts";
import { lambda } from "../packages/runtime/lambda.ts";
import { connectQueue } from "../packages/runtime/queue.ts";
import { connectSelecting } from "../packages/warming/selection.ts";
import { planPass, scheduledPass } from "../packages/warming/warm-planner.ts";

export function createWarmPlanner(host: Host): Handler {
  const planner = { ...connectSelecting(host), warm: connectQueue(host.env, "warm") };
  return onSchedule(host, (time, invocation) =>
    planPass(planner, scheduledPass(time), () => invocation.getRemainingTimeInMillis()),
  );
}

export const handler = lambda(createWarmPlanner);
