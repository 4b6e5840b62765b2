import { setTimeout as sleep } from "node:timers/promises";
import { HOUR, MINUTE, SECOND } from "../runtime/time.ts";

/** Asks until `isDone`, less often as time passes. The handlers give up on work after an hour, so this does soon after. */
export async function waitUntil(what: string, isDone: () => Promise<boolean>): Promise<void> {
  const started = performance.now();
  while (!(await isDone())) {
    const waited = performance.now() - started;
    if (waited > HOUR + 10 * MINUTE) throw new Error(`Gave up waiting for ${what}. See \`forerunner status\`.`);
    await sleep(Math.min(100 + waited / 50, 5 * SECOND));
  }
}
