import { type Handler, onSchedule } from "../packages/runtime/handlers.ts";
import type { Host } from "../packages/runtime/host.ts";
import { lambda } from "../packages/runtime/lambda.ts";
import { connectSelecting } from "../packages/warming/select/make-selection.ts";
import { runSelector } from "../packages/warming/select/selector.ts";

export function createSelector(host: Host): Handler {
  const selecting = connectSelecting(host);
  return onSchedule(host, "selector", (time, invocation) => runSelector(selecting, time, invocation));
}

export const handler = lambda(createSelector);
