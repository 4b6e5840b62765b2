// Stands in for Lambda: invokes the deployed handlers, polls their queues and fires their schedules.
import { setInterval } from "node:timers/promises";
import { Cron } from "croner";
import { createChecker } from "../../functions/checker.ts";
import { createPlanner } from "../../functions/planner.ts";
import { createScanner } from "../../functions/scanner.ts";
import { createSelector } from "../../functions/selector.ts";
import { createWarmPlanner } from "../../functions/warm-planner.ts";
import { createWarmer } from "../../functions/warmer.ts";
import { messageOf } from "../runtime/errors.ts";
import type { Handler, QueueHandler } from "../runtime/handlers.ts";
import type { Host } from "../runtime/host.ts";
import { SECOND } from "../runtime/time.ts";
import { BATCH_SIZE, QUEUES, type QueueName, SCHEDULE_MINUTES, TIMEOUT_SECONDS } from "../runtime/topology.ts";
import type { Queues } from "./queues.ts";

const FUNCTIONS = {
  planner: createPlanner,
  checker: createChecker,
  scanner: createScanner,
  selector: createSelector,
  warmPlanner: createWarmPlanner,
  warmer: createWarmer,
};
export type FunctionName = keyof typeof FUNCTIONS;
export type Invoke = (name: FunctionName, event: unknown) => Promise<unknown>;

/** Counts down from a function's timeout, by the host's clock. */
export function timeLeft(host: Host, name: FunctionName): () => number {
  const endsAt = host.now().getTime() + TIMEOUT_SECONDS[name] * SECOND;
  return () => endsAt - host.now().getTime();
}

/** As on Lambda, a function reads its configuration when it is first invoked. Once `stopping` aborts, its time is up. */
export function invoker(host: Host, stopping?: AbortSignal): Invoke {
  const handlers: Partial<Record<FunctionName, Handler>> = {};
  return async (name, event) => {
    handlers[name] ??= FUNCTIONS[name](host);
    const remainingMs = timeLeft(host, name);
    return handlers[name](event, { getRemainingTimeInMillis: () => (stopping?.aborted ? 0 : remainingMs()) });
  };
}

interface Received {
  Messages?: { MessageId: string; ReceiptHandle: string; Body: string; Attributes: object }[];
}

/** Receives one batch, if any comes within `waitSeconds`, and treats it as Lambda does. Gives its size. */
export async function pollOnce(
  { host, queues, invoke }: { host: Host; queues: Queues; invoke: Invoke },
  queue: QueueName,
  { waitSeconds, retrySeconds }: { waitSeconds: number; retrySeconds: number },
): Promise<number> {
  const { Messages = [] } = await queues.call<Received>("ReceiveMessage", queue, {
    MaxNumberOfMessages: BATCH_SIZE,
    WaitTimeSeconds: waitSeconds,
    MessageSystemAttributeNames: ["All"],
  });
  if (!Messages.length) return 0;
  const Records = Messages.map(({ MessageId, Body, Attributes }) => ({
    messageId: MessageId,
    body: Body,
    attributes: Attributes,
  }));
  const answer = (await invoke(QUEUES[queue].consumer, { Records }).catch((error) =>
    host.log("error", "invocation failed", { function: QUEUES[queue].consumer, error: messageOf(error) }),
  )) as Awaited<ReturnType<QueueHandler>> | undefined;
  for (const { MessageId, ReceiptHandle } of Messages) {
    const failed = answer?.batchItemFailures.some(({ itemIdentifier }) => itemIdentifier === MessageId) ?? true;
    await queues.call(failed ? "ChangeMessageVisibility" : "DeleteMessage", queue, {
      ReceiptHandle,
      VisibilityTimeout: retrySeconds,
    });
  }
  return Messages.length;
}

/** Fires each schedule by the host's clock until `signal` aborts. The planner and the selector also run at once. */
export async function runSchedules(host: Host, invoke: Invoke, signal: AbortSignal): Promise<void> {
  const schedule = async (name: keyof typeof SCHEDULE_MINUTES): Promise<void> => {
    const cron = new Cron(`${SCHEDULE_MINUTES[name].replace("0/", "*/")} * * * *`, { timezone: "UTC" });
    let due = name === "warmPlanner" ? cron.nextRun(host.now()) : host.now();
    for await (const _ of setInterval(SECOND / 4, null, { signal })) {
      if (!due || host.now() < due) continue;
      const time = host.now();
      due = cron.nextRun(time);
      await invoke(name, { time: time.toISOString() }).catch((error) =>
        host.log("error", "invocation failed", { function: name, error: messageOf(error) }),
      );
    }
  };
  await Promise.allSettled([schedule("planner"), schedule("selector"), schedule("warmPlanner")]);
}
