import { SendMessageBatchCommand, SQSClient } from "@aws-sdk/client-sqs";
import { pMapIterable } from "p-map";
import { awsOptions, sendBatch } from "./aws.ts";
import { inBatches } from "./batches.ts";
import { type Env, httpUrl, readConfig } from "./config.ts";
import { QUEUES, type QueueName } from "./topology.ts";

export interface Message {
  body: string;
  delaySeconds?: number;
}

/** Sends every message, or throws. */
export type Send = (messages: Iterable<Message> | AsyncIterable<Message>) => Promise<void>;

export const MAX_DELAY_SECONDS = 900;
const BATCH = { count: 10, bytes: 1024 * 1024, size: ({ body }: Message) => Buffer.byteLength(body) };

export function sqsClient(env: Env): SQSClient {
  return new SQSClient(awsOptions(env, "SQS"));
}

export function queueUrl(env: Env, variable: string): string {
  return String(readConfig(env, { [variable]: httpUrl })[variable]);
}

export function connectQueue(env: Env, queue: QueueName): Send {
  const QueueUrl = queueUrl(env, QUEUES[queue].url);
  const client = sqsClient(env);

  async function sendOnce(batch: Message[]): Promise<Message[]> {
    const Entries = batch.map(({ body, delaySeconds = 0 }, index) => ({
      Id: String(index),
      // SQS refuses these two characters. Bodies are JSON, where an escape means the same.
      MessageBody: body.replace(/[\ufffe\uffff]/g, (character) => `\\u${character.charCodeAt(0).toString(16)}`),
      DelaySeconds: Math.min(Math.ceil(delaySeconds), MAX_DELAY_SECONDS),
    }));
    const { Successful = [] } = await client.send(new SendMessageBatchCommand({ QueueUrl, Entries }));
    return batch.filter((_, index) => !Successful.some(({ Id }) => Id === String(index)));
  }

  return async (messages) => {
    const batches = inBatches(messages, BATCH);
    await Array.fromAsync(pMapIterable(batches, (batch) => sendBatch("SQS", batch, sendOnce), { concurrency: 8 }));
  };
}
