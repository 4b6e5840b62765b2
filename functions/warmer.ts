import { onMessages, type QueueHandler } from "../packages/runtime/handlers.ts";
import type { Host } from "../packages/runtime/host.ts";
import { lambda } from "../packages/runtime/lambda.ts";
import { wakeUp } from "../packages/warming/send/wake-ups.ts";
import { connectWarmer, runWarmer } from "../packages/warming/send/warmer.ts";

export function createWarmer(host: Host): QueueHandler {
  const warmer = connectWarmer(host);
  return onMessages(host, wakeUp, (message, delivery) => runWarmer(warmer, message, delivery));
}

export const handler = lambda(createWarmer);
