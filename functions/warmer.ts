import { onMessages, type QueueHandler } from "../packages/runtime/handlers.ts";
import type { Host } from "../packages/runtime/host.ts";
import { lambda } from "../packages/runtime/lambda.ts";
import { connectPostgres } from "../packages/runtime/postgres.ts";
import { connectQueue } from "../packages/runtime/queue.ts";
import { connectApplication } from "../packages/warming/application/warm.ts";
import { warmMessage } from "../packages/warming/passes/passes.ts";
import { runWarmer } from "../packages/warming/passes/warmer.ts";

export function createWarmer(host: Host): QueueHandler {
  const { env } = host;
  const warmer = {
    host,
    db: connectPostgres(env, { line: "warming" }),
    warm: connectQueue(env, "warm"),
    application: connectApplication(env),
  };
  return onMessages(host, warmMessage, (message, delivery) => runWarmer(warmer, message, delivery));
}

export const handler = lambda(createWarmer);
