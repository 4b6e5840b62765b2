// What the sender knows while it works on one pass. sender.ts picks each next warm, send-warm.ts sends it, and save.ts
// stores the outcomes. requested.ts has what only a pass of requested warms needs.

import { messageOf } from "../../runtime/errors.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import { plus, SECOND } from "../../runtime/time.ts";
import type { Application } from "../application/warm.ts";
import type { Attribution, Ruling } from "./attribution.ts";
import { startAttribution } from "./attribution.ts";
import type { OpenPass, PassEnd } from "./passes.ts";
import type { RequestPlanner } from "./plan-request.ts";
import type { SendQueue } from "./send-queue.ts";
import { openSendQueue } from "./send-queue.ts";
import type { Slots } from "./slots.ts";
import type { EndedWarm, Progress, Warm } from "./warms.ts";

export interface Sender extends RequestPlanner {
  db: Postgres;
  application: Application;
  mostInFlight: number;
}

/** What one invocation of the warmer gives the sender of a pass. */
export interface Shift {
  pass: OpenPass;
  remainingMs(): number;
  /** Called with each save. False if another sender has taken over. */
  keepAlive(): Promise<boolean>;
  slots: Slots;
}

export interface Sending extends Sender, Shift {
  queue: SendQueue;
  attribution: Attribution;
  progress: Omit<Progress, "pauses">;
  /** This pass's part of `slots.inFlight`. */
  inFlight: Set<Warm>;
  /** It is time to look for new requests again. */
  mayHaveRequests: boolean;
  /** How many warms have been answered in this invocation. */
  answers: number;
  unsaved: EndedWarm[];
  /** How many warms have failed for each cause. */
  causes: Map<string, number>;
  /** Deleted or blocklisted, as of `savedAt`. */
  barred: Set<string>;
  /** Projects whose requested warms have used their share of the budget, as of `savedAt`. */
  overspent: Set<string>;
  savedAt: number;
  /** Once this is set, no more warms start. With `hand_on`, the pass is left as it is, for another sender. */
  ending: PassEnd | "hand_on" | undefined;
  /** Resolved when an answer or a save may have let something start. */
  change: PromiseWithResolvers<void>;
}

export function startSending(sender: Sender, shift: Shift): Sending {
  const { spent_ms, requests, last_success, throttled, problem, rate_limited, paused_until } = shift.pass;
  return {
    ...sender,
    ...shift,
    queue: openSendQueue(sender.db, shift.pass),
    attribution: startAttribution(shift.pass),
    progress: { spent_ms, requests, last_success, throttled, problem, rate_limited, paused_until },
    inFlight: new Set(),
    mayHaveRequests: false,
    answers: 0,
    unsaved: [],
    causes: new Map(shift.pass.pauses.causes),
    barred: new Set(),
    overspent: new Set(),
    savedAt: -Infinity,
    ending: undefined,
    change: Promise.withResolvers(),
  };
}

export function record({ unsaved, causes }: Sending, ended: EndedWarm): void {
  unsaved.push(ended);
  if (ended.problem && !ended.is_put_back) causes.set(ended.problem, (causes.get(ended.problem) ?? 0) + 1);
}

export function apply(sending: Sending, { ended, again, outage }: Ruling): void {
  const { host, pass, progress } = sending;
  for (const warm of ended) record(sending, warm);
  for (const warm of again) sending.queue.putBack(warm);
  if (!outage) return;

  const { failure, waitMs, stop: stopped } = outage;
  if (stopped) {
    if (failure.kind === "unauthorized") host.count("WarmTokenRejected");
    host.log("error", "the pass is stopped", { pass: pass.id, reason: stopped });
    sending.ending = { stopped };
    return;
  }
  host.log("warn", "the pass is paused", { pass: pass.id, seconds: waitMs / SECOND, problem: failure.problem });
  progress.paused_until = plus(host.now(), waitMs);
  progress.rate_limited ||= failure.kind === "rate_limited";
}

export function noteStoreFailure({ host }: Sending, error: unknown): void {
  host.log("warn", "the sender could not reach Postgres, and will try again", { error: messageOf(error) });
}
