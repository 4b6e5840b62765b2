// One message of the warm queue. It sees to it that the open pass has exactly one sender, whatever messages are
// repeated or lost, and whichever sender is killed.

import { warmConcurrency } from "../../runtime/concurrency.ts";
import { readConfig } from "../../runtime/config.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { Delivery } from "../../runtime/handlers.ts";
import type { Host } from "../../runtime/host.ts";
import { takeLease } from "../../runtime/lease.ts";
import { connectPostgres, WARMING_TERMS } from "../../runtime/postgres.ts";
import { connectQueue } from "../../runtime/queue.ts";
import { MINUTE, plus } from "../../runtime/time.ts";
import { connectApplication } from "../application/warm.ts";
import type { Nudge, Nudging } from "./nudges.ts";
import { post, STANDBY_EVERY, standby } from "./nudges.ts";
import type { OpenPass } from "./passes.ts";
import { readOpenPass } from "./passes.ts";
import type { Sender } from "./sender.ts";
import { sendPass } from "./sender.ts";

export type Warmer = Sender & Nudging;

export function connectWarmer(host: Host): Warmer {
  const { WARM_CONCURRENCY } = readConfig(host.env, {
    WARM_CONCURRENCY: warmConcurrency,
  });
  return {
    host,
    db: connectPostgres(host.env, WARMING_TERMS),
    warm: connectQueue(host, "warm"),
    application: connectApplication(host),
    mostInFlight: 2 * WARM_CONCURRENCY,
  };
}

/**
 * A failure is handed back to SQS only if no other message is on its way. Otherwise each try would post one more, and
 * the messages would multiply for as long as the failure lasts.
 */
export async function runWarmer(warmer: Warmer, message: Nudge, delivery: Delivery): Promise<void> {
  const { host, db } = warmer;
  // SQS delays a message by 15 minutes at most.
  if (message.at && message.at > host.now()) return post(warmer, message);

  let pass: OpenPass | undefined;
  try {
    pass = await readOpenPass(db, host.now());
  } catch (error) {
    if (!message.until || message.until <= host.now()) throw error;
    noteFailure(host, error);
    return post(warmer, { ...message, at: plus(host.now(), MINUTE) });
  }
  if (!pass || pass.has_sender) return;
  if (pass.paused_until && pass.paused_until > host.now()) {
    // The sender that paused may have died before it could post a message for the pause's end.
    if (message.standby) await post(warmer, { at: pass.paused_until, until: pass.ends_at });
    return;
  }

  const cover = coverUntil(warmer, pass.ends_at);
  await cover.renew();
  try {
    if (await takeShift(warmer, cover, delivery)) await nudgeOpenPass(warmer);
  } catch (error) {
    if (!cover.isPosted()) throw error;
    noteFailure(host, error);
  }
}

interface Cover {
  /** Posts a standby if one is due. If that fails, the next call tries again. */
  renew(): Promise<void>;
  isPosted(): boolean;
}

function coverUntil(warmer: Warmer, passEnd: Date): Cover {
  const { host } = warmer;
  let postedAt: Date | undefined;
  return {
    async renew() {
      if (postedAt && host.now() < plus(postedAt, STANDBY_EVERY)) return;
      try {
        await post(warmer, standby(warmer, passEnd));
        postedAt = host.now();
      } catch (error) {
        noteFailure(host, error);
      }
    },
    isPosted: () => postedAt !== undefined,
  };
}

/** False if another message has become the sender first. */
async function takeShift(warmer: Warmer, cover: Cover, { remainingMs }: Delivery): Promise<boolean> {
  const { host, db } = warmer;
  await using lease = await takeLease(host, db, "sender");
  if (!lease) return false;
  // Read again, since another sender may have had a whole shift since the last look.
  const pass = await readOpenPass(db, host.now());
  const keepAlive = (): Promise<boolean> => cover.renew().then(lease.renew);
  if (pass) await sendPass(warmer, { pass, remainingMs, keepAlive });
  return true;
}

/** Hands on: to the rest of this pass, or to one that was planned while the lease was held. */
export async function nudgeOpenPass(warmer: Nudging & Pick<Sender, "db">): Promise<void> {
  const pass = await readOpenPass(warmer.db, warmer.host.now());
  if (pass) await post(warmer, { at: pass.paused_until ?? undefined, until: pass.ends_at });
}

function noteFailure(host: Host, error: unknown): void {
  host.count("MessagesFailed");
  host.log("error", "the warmer could not reach Postgres or its queue, and will try again", {
    error: messageOf(error),
  });
}
