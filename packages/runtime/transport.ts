// How messages and events travel. SQS and EventBridge are the default, and `serve` has its own way.

import type { QueueName } from "./topology.ts";

export interface Message {
  body: string;
  delaySeconds?: number;
}

/** Sends every message that can be sent, and then throws if any could not. */
export type Send = (messages: Iterable<Message> | AsyncIterable<Message>) => Promise<void>;

export interface BusEvent {
  type: string;
  time: Date;
  detail: object;
}

/** Publishes every event, or throws. Null where events are left in Postgres, for the stage's next tick to publish. */
export type Publish = ((events: BusEvent[]) => Promise<void>) | null;

export interface QueueDepth {
  waiting: number;
  in_flight: number;
  dead_letters: number;
}

export interface Transport {
  sendTo(queue: QueueName): Send;
  depthOf(queue: QueueName): Promise<QueueDepth>;
  moveDeadLetters(queue: QueueName): Promise<void>;
  publish: Publish;
}
