// Logs and events, as JSON lines on standard output.

import { promisify } from "node:util";
import type { Host } from "../../runtime/host.ts";
import type { BusEvent } from "../../runtime/transport.ts";

export function logger(now: Host["now"]): Host["log"] {
  return (level, message, fields) => console.log(JSON.stringify({ time: now(), level, message, ...fields }));
}

/** In the form that EventBridge would deliver. It waits for the write, since the events then count as published. */
export function printEvents(events: BusEvent[]): Promise<void> {
  const lines = events.map(({ type, time, detail }) =>
    JSON.stringify({ time, source: "forerunner", "detail-type": type, detail }),
  );
  return promisify<string, void>(process.stdout.write).call(process.stdout, `${lines.join("\n")}\n`);
}
