// The queues, schedules and timeouts that `infra/` deploys, and that `serve` and the local stack keep to.

export const TICK_MINUTES = 30;

/** Receives before SQS moves a message to the dead-letter queue. */
export const MAX_RECEIVES = 5;

/** How long a dead letter is kept. */
export const DEAD_LETTER_SECONDS = 14 * 86_400;

/** SQS's own limits. The second is also that of a batch. */
export const MAX_DELAY_SECONDS = 900;
export const MAX_MESSAGE_BYTES = 1024 * 1024;

export const DEFAULT_CONCURRENCY = 10;

/** One message an invocation, so that a function's concurrency is also its limit on reads and calls at once. */
export const BATCH_SIZE = 1;

export const TIMEOUT_SECONDS = {
  planner: 120,
  checker: 45,
  scanner: 60,
  warmer: 900,
  selector: 900,
  warmPlanner: 900,
  api: 30,
} as const;

export const QUEUES = {
  check: { consumer: "checker", url: "CHECK_QUEUE_URL", deadLetterUrl: "CHECK_DLQ_URL" },
  scan: { consumer: "scanner", url: "SCAN_QUEUE_URL", deadLetterUrl: "SCAN_DLQ_URL" },
  warm: { consumer: "warmer", url: "WARM_QUEUE_URL", deadLetterUrl: "WARM_DLQ_URL" },
} as const;
export type QueueName = keyof typeof QUEUES;
export const QUEUE_NAMES = Object.keys(QUEUES) as QueueName[];

/** The minute field of each hourly cron schedule. The warm planner follows the selector, to find its work done. */
export const SCHEDULE_MINUTES = { planner: `0/${TICK_MINUTES}`, selector: "0", warmPlanner: "5" } as const;
export type ScheduleName = keyof typeof SCHEDULE_MINUTES;
export const SCHEDULE_NAMES = Object.keys(SCHEDULE_MINUTES) as ScheduleName[];

/** How often a scheduled run that failed or was cut off is tried again. Lambda allows no more. */
export const SCHEDULE_RETRIES = 2;

export function periodSeconds(name: ScheduleName): number {
  return 60 * (name === "planner" ? TICK_MINUTES : 60);
}

/** The schedule as a five-field cron expression, in UTC. EventBridge spells a step as 0/30, where cron has a star. */
export function cronOf(name: ScheduleName): string {
  return `${SCHEDULE_MINUTES[name].replace("0/", "*/")} * * * *`;
}

/** Lambda asks for six times the consumer's timeout. */
export function visibilitySeconds(queue: QueueName): number {
  return 6 * TIMEOUT_SECONDS[QUEUES[queue].consumer];
}
