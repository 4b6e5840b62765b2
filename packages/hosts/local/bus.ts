import { randomUUID } from "node:crypto";
import type { Front } from "./front.ts";

export const BUS_NAME = "forerunner";

/** An event as a rule's target receives it. */
export interface DeliveredEvent {
  id: string;
  source: string;
  "detail-type": string;
  time: string;
  detail: Record<string, unknown>;
}

/** The two EventBridge actions that Forerunner uses. */
export function busFront(deliver: (event: DeliveredEvent) => void): Front {
  return async (request) => {
    const body = await request.json();
    if (request.headers.get("x-amz-target") === "AWSEvents.DescribeEventBus") {
      if (body.Name === BUS_NAME) return Response.json({ Name: BUS_NAME });
      return Response.json(
        { __type: "ResourceNotFoundException", message: "The event bus does not exist." },
        { status: 400 },
      );
    }
    const entries: { EventBusName: string; Source: string; DetailType: string; Time: number; Detail: string }[] =
      body.Entries;
    const Entries = entries.map(({ EventBusName, Source, DetailType, Time, Detail }) => {
      const id = randomUUID();
      const time = new Date(Time * 1000).toISOString();
      // EventBridge, too, accepts and drops an event for a bus that does not exist.
      if (EventBusName === BUS_NAME)
        deliver({ id, source: Source, "detail-type": DetailType, time, detail: JSON.parse(Detail) });
      return { EventId: id };
    });
    return Response.json({ FailedEntryCount: 0, Entries });
  };
}
