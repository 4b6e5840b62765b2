import {
  GetQueueAttributesCommand,
  ListMessageMoveTasksCommand,
  StartMessageMoveTaskCommand,
} from "@aws-sdk/client-sqs";
import { failedIn } from "./aws.ts";
import type { Env } from "./config.ts";
import type { Host } from "./host.ts";
import { queueUrl, sqsClient } from "./queue.ts";
import { QUEUES, type QueueName } from "./topology.ts";
import type { QueueDepth } from "./transport.ts";

export async function queueAttributes(env: Env, variable: string): Promise<Record<string, string | undefined>> {
  const command = new GetQueueAttributesCommand({ QueueUrl: queueUrl(env, variable), AttributeNames: ["All"] });
  return (await sqsClient(env).send(command).catch(failedIn("SQS"))).Attributes ?? {};
}

/** SQS's own counts, which on AWS can lag by a minute. */
export async function queueDepth({ env, transport }: Host, queue: QueueName): Promise<QueueDepth> {
  if (transport) return transport.depthOf(queue);
  const live = await queueAttributes(env, QUEUES[queue].url);
  const dead = await queueAttributes(env, QUEUES[queue].deadLetterUrl);
  return {
    waiting: Number(live.ApproximateNumberOfMessages) + Number(live.ApproximateNumberOfMessagesDelayed),
    in_flight: Number(live.ApproximateNumberOfMessagesNotVisible),
    dead_letters: Number(dead.ApproximateNumberOfMessages),
  };
}

export async function isDrained(host: Host, queue: QueueName): Promise<boolean> {
  const { waiting, in_flight } = await queueDepth(host, queue);
  return waiting + in_flight === 0;
}

/** Moves a queue's dead letters back, unless SQS is doing so already. Gives a way to ask if it has finished. */
export async function moveDeadLetters({ env, transport }: Host, queue: QueueName): Promise<() => Promise<boolean>> {
  if (transport) {
    await transport.moveDeadLetters(queue);
    return async () => true;
  }
  const client = sqsClient(env);
  const { QueueArn: SourceArn } = await queueAttributes(env, QUEUES[queue].deadLetterUrl);
  const isIdle = async (): Promise<boolean> => {
    const { Results = [] } = await client.send(new ListMessageMoveTasksCommand({ SourceArn })).catch(failedIn("SQS"));
    return Results[0]?.Status !== "RUNNING";
  };
  if (await isIdle()) await client.send(new StartMessageMoveTaskCommand({ SourceArn })).catch(failedIn("SQS"));
  return isIdle;
}
