import * as z from "zod";
import { type Env, readConfig } from "./config.ts";
import { DEFAULT_CONCURRENCY, type QueueName } from "./topology.ts";

/** The least maximum concurrency that Lambda allows for an SQS trigger is 2. */
const handlers = z.coerce.number().int().min(2).max(1000).default(DEFAULT_CONCURRENCY);

/** Twice this many warms are in flight, each on a socket, and a Lambda may have only 1,024 files and sockets open. */
export const warmConcurrency = z.coerce.number().int().min(1).max(400).default(DEFAULT_CONCURRENCY);

/** How many messages of each queue are worked on at once. */
export function concurrencyOf(env: Env): Record<QueueName, number> {
  // The warmer reads WARM_CONCURRENCY itself. It is checked here so that a bad value stops a deploy.
  const { CHECK_CONCURRENCY, SCAN_CONCURRENCY } = readConfig(env, {
    CHECK_CONCURRENCY: handlers,
    SCAN_CONCURRENCY: handlers,
    WARM_CONCURRENCY: warmConcurrency,
  });
  // One warmer sends at a time. The second takes the messages that arrive meanwhile.
  return { check: CHECK_CONCURRENCY, scan: SCAN_CONCURRENCY, warm: 2 };
}
