import { type Handler, onSchedule } from "../packages/runtime/handlers.ts";
import type { Host } from "../packages/runtime/host.ts";
import { lambda } from "../packages/runtime/lambda.ts";
import { connectDecider } from "../packages/suggestions/outcomes/outbox.ts";
import { runTick, scheduledTick } from "../packages/suggestions/planning/planner.ts";

export function createPlanner(host: Host): Handler {
  const planner = connectDecider(host);
  return onSchedule(host, "planner", (time) => runTick(planner, scheduledTick(time)));
}

export const handler = lambda(createPlanner);
