// Calls the deployed handlers outside Lambda.

import { createChecker } from "../../functions/checker.ts";
import { createPlanner } from "../../functions/planner.ts";
import { createScanner } from "../../functions/scanner.ts";
import { createSelector } from "../../functions/selector.ts";
import { createWarmPlanner } from "../../functions/warm-planner.ts";
import { createWarmer } from "../../functions/warmer.ts";
import type { Handler } from "../runtime/handlers.ts";
import type { Host } from "../runtime/host.ts";
import { SECOND } from "../runtime/time.ts";
import { TIMEOUT_SECONDS } from "../runtime/topology.ts";

export const FUNCTIONS = {
  planner: createPlanner,
  checker: createChecker,
  scanner: createScanner,
  selector: createSelector,
  warmPlanner: createWarmPlanner,
  warmer: createWarmer,
};
export type FunctionName = keyof typeof FUNCTIONS;
export type Invoke = (name: FunctionName, event: unknown) => Promise<unknown>;

/** Counts down from a function's timeout, by the host's clock. */
export function timeLeft(host: Host, name: FunctionName): () => number {
  const endsAt = host.now().getTime() + TIMEOUT_SECONDS[name] * SECOND;
  return () => endsAt - host.now().getTime();
}

/** As on Lambda, a function reads its configuration when it is first invoked. Once `stopping` aborts, its time is up. */
export function invoker(host: Host, stopping?: AbortSignal): Invoke {
  const handlers: Partial<Record<FunctionName, Handler>> = {};
  return async (name, event) => {
    handlers[name] ??= FUNCTIONS[name](host);
    const remainingMs = timeLeft(host, name);
    return handlers[name](event, { getRemainingTimeInMillis: () => (stopping?.aborted ? 0 : remainingMs()) });
  };
}
