import { SendMessageBatchCommand, SQSClient } from "@aws-sdk/client-sqs";
import pMap from "p-map";
import { awsOptions, sendBatch } from "./aws.ts";
import { inBatches } from "./batches.ts";
import { type Env, httpUrl, readConfig } from "./config.ts";
import type { Host } from "./host.ts";
import { MAX_DELAY_SECONDS, MAX_MESSAGE_BYTES, QUEUES, type QueueName } from "./topology.ts";
import type { Message, Send } from "./transport.ts";

const BATCH = { count: 10, bytes: MAX_MESSAGE_BYTES, size: ({ body }: Message) => Buffer.byteLength(body) };

export function sqsClient(env: Env): SQSClient {
  return new SQSClient(awsOptions(env, "SQS"));
}

export function queueUrl(env: Env, variable: string): string {
  return String(readConfig(env, { [variable]: httpUrl })[variable]);
}

export function connectQueue({ env, transport }: Host, queue: QueueName): Send {
  if (transport) return transport.sendTo(queue);
  const QueueUrl = queueUrl(env, QUEUES[queue].url);
  const client = sqsClient(env);

  async function sendOnce(batch: Message[]): Promise<Message[]> {
    const Entries = batch.map(({ body, delaySeconds = 0 }, index) => ({
      Id: String(index),
      MessageBody: body,
      DelaySeconds: Math.min(Math.ceil(delaySeconds), MAX_DELAY_SECONDS),
    }));
    const { Successful = [] } = await client.send(new SendMessageBatchCommand({ QueueUrl, Entries }));
    return batch.filter((_, index) => !Successful.some(({ Id }) => Id === String(index)));
  }

  return async (messages) => {
    const failures: unknown[] = [];
    const send = (batch: Message[]): Promise<unknown> =>
      sendBatch("SQS", batch, sendOnce).catch((error) => failures.push(error));
    await pMap(inBatches(messages, BATCH), send, { concurrency: 8 });
    if (failures.length) throw failures[0];
  };
}
