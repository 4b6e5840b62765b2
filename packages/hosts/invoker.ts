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

/** As on Lambda, a function reads its configuration when it is first invoked. Once `stopping` aborts, its time is up. */
export function invoker(host: Host, stopping?: AbortSignal): Invoke {
  const handlers: Partial<Record<FunctionName, Handler>> = {};
  return async (name, event) => {
    handlers[name] ??= FUNCTIONS[name](host);
    const endsAt = host.now().getTime() + TIMEOUT_SECONDS[name] * SECOND;
    return handlers[name](event, {
      getRemainingTimeInMillis: () => (stopping?.aborted ? 0 : endsAt - host.now().getTime()),
    });
  };
}
