// Hands each job to its handler, as Lambda would a message or a rule's event.

import { once } from "node:events";
import type { Job, PgBoss } from "pg-boss";
import { messageOf, OverLimitError } from "../../runtime/errors.ts";
import type { QueueHandler } from "../../runtime/handlers.ts";
import type { Host } from "../../runtime/host.ts";
import { QUEUE_NAMES, QUEUES, type QueueName, SCHEDULE_NAMES } from "../../runtime/topology.ts";
import type { FunctionName, Invoke } from "../invoker.ts";
import type { Envelope } from "./transport.ts";

interface Working {
  host: Host;
  boss: PgBoss;
  invoke: Invoke;
  onFailure(name: FunctionName): void;
}

/**
 * pg-boss fails a job that outlasts its function's timeout, and aborts its signal. The handler cannot be killed as a
 * Lambda is, but it has been told that its time is up, and each of its calls has a limit of its own.
 */
async function invokeFor(
  { host, invoke, onFailure }: Working,
  name: FunctionName,
  job: Job<unknown>,
  event: unknown,
): Promise<unknown> {
  const cutOff = once(job.signal, "abort").then(() => Promise.reject(new Error("it ran out of time")));
  try {
    return await Promise.race([invoke(name, event), cutOff]);
  } catch (error) {
    onFailure(name);
    host.log("error", "invocation failed", { function: name, error: messageOf(error) });
    // Only a scheduled run throws this. It is not tried again before its next period.
    if (error instanceof OverLimitError) return undefined;
    throw new Error("the invocation failed");
  }
}

async function deliver(working: Working, queue: QueueName, job: Job<Envelope>): Promise<void> {
  const record = {
    messageId: job.id,
    body: job.data.body,
    attributes: { ApproximateReceiveCount: job.retryCount + 1 },
  };
  const answer = await invokeFor(working, QUEUES[queue].consumer, job, { Records: [record] });
  if ((answer as Awaited<ReturnType<QueueHandler>>).batchItemFailures.length) throw new Error("the message failed");
}

/** A worker takes one job at a time, so that the number of workers is also the limit on reads and calls at once. */
async function startWorker<Data>(
  boss: PgBoss,
  queue: string,
  handle: (job: Job<Data>) => Promise<unknown>,
): Promise<void> {
  const id: string = await boss.work<Data>(queue, { pollingIntervalSeconds: 1 }, async ([job]) => {
    // Another job may be waiting, so poll again at once.
    await handle(job as Job<Data>).finally(() => boss.notifyWorker(id));
  });
}

export async function startWorkers(working: Working, concurrency: Record<QueueName, number>): Promise<void> {
  const { boss } = working;
  for (const queue of QUEUE_NAMES)
    for (let count = 0; count < concurrency[queue]; count++)
      await startWorker<Envelope>(boss, queue, (job) => deliver(working, queue, job));
  for (const name of SCHEDULE_NAMES) await startWorker(boss, name, (job) => invokeFor(working, name, job, {}));
}
