import { type Handler, onSchedule } from "../packages/runtime/handlers.ts";
import type { Host } from "../packages/runtime/host.ts";
import { lambda } from "../packages/runtime/lambda.ts";
import { connectWarmPlanner, runWarmPlanner } from "../packages/warming/send/warm-planner.ts";

export function createWarmPlanner(host: Host): Handler {
  const planner = connectWarmPlanner(host);
  return onSchedule(host, "warmPlanner", (time, invocation) =>
    runWarmPlanner(planner, time, () => invocation.getRemainingTimeInMillis()),
  );
}

export const handler = lambda(createWarmPlanner);
