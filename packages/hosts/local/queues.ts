import { buildApp } from "fauxqs";
import { MAX_RECEIVES, QUEUE_NAMES, type QueueName, visibilitySeconds } from "../../runtime/topology.ts";
import type { Front } from "./front.ts";
import type { Sent } from "./sqs-limits.ts";
import { asCarried, asSent, asWritten, refusalOf } from "./sqs-limits.ts";

export type LocalQueue = QueueName | `${QueueName}-dlq`;
export const LOCAL_QUEUES = QUEUE_NAMES.flatMap((name): LocalQueue[] => [name, `${name}-dlq`]);
export const REGION = "us-east-1";

export interface HeldMessage {
  body: string;
  /** In epoch milliseconds. */
  delayUntil?: number;
}

export interface Queues {
  front: Front;
  /** Calls an SQS action directly, without HTTP. */
  call<Answer>(action: string, queue: LocalQueue, input?: object): Promise<Answer>;
  /** Every message of a queue: waiting, delayed or in flight. */
  held(queue: LocalQueue): Promise<HeldMessage[]>;
  close(): Promise<void>;
}

export function queuePath(queue: LocalQueue): string {
  return `/000000000000/${queue}`;
}

/** SQS, with the deployed queues' redrive and visibility. */
export async function startQueues(): Promise<Queues> {
  const app = buildApp({ logger: false, defaultRegion: REGION });
  async function post(target: string, payload: string): Promise<{ body: string; statusCode: number }> {
    const input = JSON.parse(payload);
    const messages: Sent[] = target.includes("SendMessage") ? (input.Entries ?? [input]) : [];
    const refusal = messages.map(refusalOf).find(Boolean);
    if (refusal && !input.Entries)
      return { statusCode: 400, body: JSON.stringify({ __type: "InvalidParameterValue", message: refusal }) };
    const { taken = [], refused = [] } = Object.groupBy(messages, (message) =>
      refusalOf(message) ? "refused" : "taken",
    );
    const carried = taken.map((message) => ({ ...message, MessageBody: asCarried(message.MessageBody) }));
    const { body, statusCode } =
      refused.length && !taken.length
        ? { body: '{"Successful":[]}', statusCode: 200 }
        : await app.inject({
            method: "POST",
            url: "/",
            payload: JSON.stringify(
              input.Entries && messages.length ? { ...input, Entries: carried } : (carried[0] ?? input),
            ),
            headers: { "content-type": "application/x-amz-json-1.0", "x-amz-target": target },
          });
    return {
      statusCode,
      body: statusCode === 200 ? JSON.stringify(asSent(JSON.parse(body || "{}"), taken, refused)) : body,
    };
  }

  async function call<Answer>(action: string, queue: LocalQueue, input: object = {}): Promise<Answer> {
    const QueueUrl = `http://127.0.0.1${queuePath(queue)}`;
    const { statusCode, body } = await post(
      `AmazonSQS.${action}`,
      JSON.stringify({ QueueUrl, QueueName: queue, ...input }),
    );
    if (statusCode !== 200) throw new Error(`${action} failed on the local ${queue} queue: ${body}`);
    return JSON.parse(body || "{}");
  }

  for (const name of QUEUE_NAMES) {
    await call("CreateQueue", `${name}-dlq`);
    const redrive = {
      deadLetterTargetArn: `arn:aws:sqs:${REGION}:000000000000:${name}-dlq`,
      maxReceiveCount: MAX_RECEIVES,
    };
    await call("CreateQueue", name, {
      Attributes: { VisibilityTimeout: String(visibilitySeconds(name)), RedrivePolicy: JSON.stringify(redrive) },
    });
  }
  return {
    call,
    async front(request) {
      const { body, statusCode } = await post(request.headers.get("x-amz-target") ?? "", await request.text());
      return new Response(body, { status: statusCode, headers: { "content-type": "application/x-amz-json-1.0" } });
    },
    async held(queue) {
      const { ready, delayed, inflight } = (await app.inject(`/_fauxqs/queues/${queue}`)).json().messages;
      const messages: HeldMessage[] = [
        ...ready,
        ...delayed,
        ...inflight.map((entry: { message: HeldMessage }) => entry.message),
      ];
      return messages.map(({ body, delayUntil }) => ({ body: asWritten(body), delayUntil }));
    },
    close: () => app.close(),
  };
}

/** Refuses a request that is not signed with this access key. The signature itself is not checked. */
export function behindAccessKey(accessKey: string, front: Front): Front {
  return (request) =>
    request.headers.get("authorization")?.includes(`Credential=${accessKey}/`)
      ? front(request)
      : Response.json(
          { __type: "InvalidClientTokenId", message: "The access key is not this stack's." },
          { status: 403 },
        );
}
