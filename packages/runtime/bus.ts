import { EventBridgeClient, PutEventsCommand } from "@aws-sdk/client-eventbridge";
import * as z from "zod";
import { awsOptions, sendBatch } from "./aws.ts";
import { inBatches } from "./batches.ts";
import { type Env, readConfig } from "./config.ts";
import type { Host } from "./host.ts";
import type { BusEvent, Publish } from "./transport.ts";

export function busClient(env: Env): { client: EventBridgeClient; name: string } {
  const { EVENT_BUS_NAME } = readConfig(env, { EVENT_BUS_NAME: z.string() });
  return { client: new EventBridgeClient(awsOptions(env, "EVENTBRIDGE")), name: EVENT_BUS_NAME };
}

export function connectBus({ env, transport }: Host): Publish {
  if (transport) return transport.publish;
  const { client, name } = busClient(env);

  async function putOnce(batch: BusEvent[]): Promise<BusEvent[]> {
    const Entries = batch.map(({ type, time, detail }) => ({
      EventBusName: name,
      Source: "forerunner",
      DetailType: type,
      Time: time,
      Detail: JSON.stringify(detail),
    }));
    const answer = await client.send(new PutEventsCommand({ Entries }));
    return batch.filter((_, index) => !answer.Entries?.[index]?.EventId);
  }

  return async (events) => {
    for await (const batch of inBatches(events, { count: 10 })) await sendBatch("EventBridge", batch, putOnce);
  };
}
