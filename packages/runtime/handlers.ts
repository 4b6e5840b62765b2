import * as z from "zod";
import { describeIssues, InputError, messageOf } from "./errors.ts";
import { FINISHED, type Host } from "./host.ts";
import { jsonOrUndefined } from "./json.ts";
import { MAX_RECEIVES, type ScheduleName } from "./topology.ts";

export interface Invocation {
  getRemainingTimeInMillis(): number;
}
export type Handler<Result = unknown> = (event: unknown, invocation: Invocation) => Promise<Result>;
export type QueueHandler = Handler<{ batchItemFailures: { itemIdentifier: string }[] }>;

export interface Delivery {
  /** If this delivery fails, SQS moves the message to the dead-letter queue. */
  isLast: boolean;
  remainingMs(): number;
}

function parse<Value>(what: string, schema: z.ZodType<Value>, value: unknown): Value {
  const parsed = schema.safeParse(value);
  if (!parsed.success) throw new InputError(`${what} is malformed: ${describeIssues(parsed.error)}`);
  return parsed.data;
}

const scheduledEvent = z.object({ time: z.iso.datetime({ offset: true }).optional() });

/** Takes a rule's event, Scheduler's `{time}`, or a bare `{}`, which means now. */
export function onSchedule(
  host: Host,
  name: ScheduleName,
  work: (time: Date, invocation: Invocation) => Promise<unknown>,
): Handler {
  return async (event, invocation) => {
    const { time } = parse("The scheduled event", scheduledEvent, event);
    const result = await work(time ? new Date(time) : host.now(), invocation);
    host.count(FINISHED[name]);
    return result;
  };
}

const queueEvent = z.object({
  Records: z.array(
    z.object({
      messageId: z.string(),
      body: z.string(),
      attributes: z.object({ ApproximateReceiveCount: z.coerce.number() }),
    }),
  ),
});

/** One or two failures of a message are usual. A check's third comes 9 minutes after its first, and a scan's 12. */
const RECEIVES_TO_ALARM = 3;

/** Works on a batch's messages side by side, and hands only the failed ones back to SQS. */
export function onMessages<Message>(
  host: Host,
  schema: z.ZodType<Message>,
  work: (message: Message, delivery: Delivery) => Promise<void>,
): QueueHandler {
  return async (event, invocation) => {
    const failures = parse("The queue event", queueEvent, event).Records.map(
      async ({ messageId, body, attributes }) => {
        const receives = attributes.ApproximateReceiveCount;
        try {
          await work(parse("The message's JSON", schema, jsonOrUndefined(body)), {
            isLast: receives >= MAX_RECEIVES,
            remainingMs: () => invocation.getRemainingTimeInMillis(),
          });
          return [];
        } catch (error) {
          // A partial response is no error to Lambda, so we count it ourselves.
          host.count("MessagesFailed");
          if (receives >= RECEIVES_TO_ALARM) host.count("MessagesFailedRepeatedly");
          host.log("error", "message failed", { message_id: messageId, receives, error: messageOf(error) });
          return [{ itemIdentifier: messageId }];
        }
      },
    );
    return { batchItemFailures: (await Promise.all(failures)).flat() };
  };
}
