// Stands in for Lambda: polls the functions' queues and fires their schedules.

import { setInterval } from "node:timers/promises";
import { Cron } from "croner";
import { messageOf } from "../../runtime/errors.ts";
import type { QueueHandler } from "../../runtime/handlers.ts";
import type { Host } from "../../runtime/host.ts";
import { SECOND } from "../../runtime/time.ts";
import { BATCH_SIZE, cronOf, QUEUES, type QueueName, type ScheduleName } from "../../runtime/topology.ts";
import type { Invoke } from "../invoker.ts";
import type { Queues } from "./queues.ts";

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
  const schedule = async (name: ScheduleName): Promise<void> => {
    const cron = new Cron(cronOf(name), { timezone: "UTC" });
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
