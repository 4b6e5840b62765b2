import { onMessages, type QueueHandler } from "../packages/runtime/handlers.ts";
import type { Host } from "../packages/runtime/host.ts";
import { lambda } from "../packages/runtime/lambda.ts";
import { runCheck } from "../packages/suggestions/checker.ts";
import { connectEventsTable } from "../packages/suggestions/events-table.ts";
import { requestMessage } from "../packages/suggestions/outbox.ts";
import { connectPlanner } from "../packages/suggestions/planner.ts";

export function createChecker(host: Host): QueueHandler {
  const checker = { ...connectPlanner(host), events: connectEventsTable(host.env) };
  return onMessages(host, requestMessage, ({ request_id }, delivery) => runCheck(checker, request_id, delivery));
}

export const handler = lambda(createChecker);
