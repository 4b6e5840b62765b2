import { connectBus } from "../packages/runtime/bus.ts";
import { onMessages, type QueueHandler } from "../packages/runtime/handlers.ts";
import type { Host } from "../packages/runtime/host.ts";
import { lambda } from "../packages/runtime/lambda.ts";
import { connectPostgres } from "../packages/runtime/postgres.ts";
import { requestMessage } from "../packages/suggestions/outcomes/outbox.ts";
import { connectEventsTable } from "../packages/suggestions/projects/events-table.ts";
import { connectAgent } from "../packages/suggestions/scanning/agent.ts";
import { builtInStudy } from "../packages/suggestions/scanning/built-in.ts";
import { runScan } from "../packages/suggestions/scanning/scanner.ts";

export function createScanner(host: Host): QueueHandler {
  const hasAgent = Boolean(host.env.SCAN_URL);
  const study = hasAgent ? connectAgent(host) : builtInStudy(host, connectEventsTable(host.env, { isInHurry: true }));
  const scanner = { host, db: connectPostgres(host.env), publish: connectBus(host), study, hasAgent };
  return onMessages(host, requestMessage, ({ request_id }, delivery) => runScan(scanner, request_id, delivery));
}

export const handler = lambda(createScanner);
