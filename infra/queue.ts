import { QUEUE_IMPACTS } from "../packages/alarms/alarms.ts";
import { capitalized } from "../packages/presentation/words.ts";
import {
  BATCH_SIZE,
  DEAD_LETTER_SECONDS,
  MAX_MESSAGE_BYTES,
  MAX_RECEIVES,
  QUEUES,
  type QueueName,
  visibilitySeconds,
} from "../packages/runtime/topology.ts";
import { alarm, sumOf } from "./alarms.ts";
import { lambda } from "./function.ts";
import { type Variable, variable } from "./links.ts";
import { CONCURRENCY } from "./options.ts";

interface WorkQueue {
  /** Link this to send to the queue. */
  sender: Variable;
  /** Makes the function that takes its messages. */
  consume(args: Partial<sst.aws.FunctionArgs>): sst.aws.Function;
}

/** A queue, its dead-letter queue, and an alarm on that. */
export function workQueue(name: QueueName): WorkQueue {
  const { consumer, url, deadLetterUrl } = QUEUES[name];
  const deadLetters = new sst.aws.Queue(`${capitalized(name)}DeadLetters`, {
    transform: { queue: { messageRetentionSeconds: DEAD_LETTER_SECONDS, maxMessageSize: MAX_MESSAGE_BYTES } },
  });
  const queue = new sst.aws.Queue(`${capitalized(name)}Queue`, {
    visibilityTimeout: `${visibilitySeconds(name)} seconds`,
    dlq: { queue: deadLetters.arn, retry: MAX_RECEIVES },
    // Pulumi's default is a quarter of SQS's own.
    transform: { queue: { maxMessageSize: MAX_MESSAGE_BYTES } },
  });
  variable(deadLetterUrl, deadLetters.url);
  alarm(`${capitalized(name)}DeadLetters`, QUEUE_IMPACTS[name], {
    ...sumOf("AWS/SQS", "ApproximateNumberOfMessagesVisible", { QueueName: deadLetters.nodes.queue.name }),
    statistic: "Maximum",
  });

  return {
    sender: variable(url, queue.url, ["sqs:SendMessage", queue.arn]),
    consume(args) {
      const fn = lambda(consumer, {
        ...args,
        permissions: [
          { actions: ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes"], resources: [queue.arn] },
        ],
      });
      queue.subscribe(fn.arn, {
        batch: { size: BATCH_SIZE, partialResponses: true },
        // Capped here and not by reserving: a throttled invocation would use up one of the message's receives.
        transform: { eventSourceMapping: { scalingConfig: { maximumConcurrency: CONCURRENCY[name] } } },
      });
      return fn;
    },
  };
}
