import { onMessages, type QueueHandler } from "../packages/runtime/handlers.ts";
import type { Host } from "../packages/runtime/host.ts";
import { lambda } from "../packages/runtime/lambda.ts";
import { runCheck } from "../packages/suggestions/checking/checker.ts";
import { connectDecider, requestMessage } from "../packages/suggestions/outcomes/outbox.ts";
import { connectEventsTable } from "../packages/suggestions/projects/events-table.ts";

export function createChecker(host: Host): QueueHandler {
  const checker = { ...connectDecider(host), events: connectEventsTable(host.env, { isInHurry: true }) };
  return onMessages(host, requestMessage, ({ request_id }, delivery) => runCheck(checker, request_id, delivery));
}

export const handler = lambda(createChecker);
