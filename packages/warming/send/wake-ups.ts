// The warm queue's messages. They hold no work: each only tells the warmer to see whether the open pass needs a sender.

import * as z from "zod";
import type { Host } from "../../runtime/host.ts";
import { MINUTE, plus, SECOND } from "../../runtime/time.ts";
import type { Send } from "../../runtime/transport.ts";

/**
 * SQS gives a killed sender's message back only after six times the warmer's timeout, when its pass is over. So a
 * standby, which comes this much later, is always on its way. It takes over if it finds no sender at work.
 */
const STANDBY_DELAY = 4 * MINUTE;
/** How often a sender posts a standby. This plus LEASE must be under STANDBY_DELAY, or a dead sender's lease could outlast it. */
export const STANDBY_EVERY = 3 * MINUTE;

export const wakeUp = z.object({
  /** Not before this time. */
  at: z.coerce.date().optional(),
  /** When the pass that it was sent for ends. */
  until: z.coerce.date().optional(),
  standby: z.boolean().optional(),
});
export type WakeUp = z.infer<typeof wakeUp>;

export interface Waking {
  host: Host;
  warm: Send;
}

export function standby({ host }: Waking, until: Date): WakeUp {
  return { at: plus(host.now(), STANDBY_DELAY), until, standby: true };
}

export function post({ host, warm }: Waking, ...wakeUps: WakeUp[]): Promise<void> {
  const now = host.now().getTime();
  return warm(
    wakeUps.map((one) => ({
      body: JSON.stringify(one),
      delaySeconds: Math.max((one.at?.getTime() ?? now) - now, 0) / SECOND,
    })),
  );
}
