// One message of the warm queue. It sees to it that the open passes have exactly one sender, whatever messages are
// repeated or lost, and whichever sender is killed.

import { warmConcurrency } from "../../runtime/concurrency.ts";
import { readConfig } from "../../runtime/config.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { Delivery } from "../../runtime/handlers.ts";
import type { Host } from "../../runtime/host.ts";
import { takeLease } from "../../runtime/lease.ts";
import { connectQueue } from "../../runtime/queue.ts";
import { MINUTE, plus } from "../../runtime/time.ts";
import { connectApplication } from "../application/warm.ts";
import { configuredLog } from "../ingest/configured-log.ts";
import { connectStore } from "../ingest/store.ts";
import type { OpenPass } from "./passes.ts";
import { endPass, lastEnd, readOpenPasses } from "./passes.ts";
import { sendPass, TIME_FOR_A_WARM } from "./sender.ts";
import type { Sender } from "./sending.ts";
import { emptySlots } from "./slots.ts";
import type { WakeUp, Waking } from "./wake-ups.ts";
import { post, STANDBY_EVERY, standby } from "./wake-ups.ts";

interface Warmer extends Omit<Sender, "application">, Waking {
  /** Undefined if WARM_URL is not set. */
  application: Sender["application"] | undefined;
}

export function connectWarmer(host: Host): Warmer {
  const { WARM_CONCURRENCY } = readConfig(host.env, {
    WARM_CONCURRENCY: warmConcurrency,
  });
  const store = connectStore(host.env);
  return {
    host,
    db: store.db,
    store,
    log: configuredLog(host.env),
    warm: connectQueue(host, "warm"),
    application: host.env.WARM_URL ? connectApplication(host) : undefined,
    mostInFlight: 2 * WARM_CONCURRENCY,
  };
}

/**
 * A failure is handed back to SQS only if no other message is on its way. Otherwise each try would post one more, and
 * the messages would multiply for as long as the failure lasts.
 */
export async function runWarmer(warmer: Warmer, message: WakeUp, delivery: Delivery): Promise<void> {
  const { host, db, application } = warmer;
  // SQS delays a message by 15 minutes at most.
  if (message.at && message.at > host.now()) return post(warmer, message);

  let passes: OpenPass[];
  try {
    passes = await readOpenPasses(db, host.now());
  } catch (error) {
    if (!message.until || message.until <= host.now()) throw error;
    noteFailure(host, error);
    return post(warmer, { ...message, at: plus(host.now(), MINUTE) });
  }
  if (!passes.length || passes.some(({ has_sender }) => has_sender)) return;
  if (!application) {
    // The API accepts requests without knowing WARM_URL, so those are stopped. Any other pass was planned while it was
    // set, and stays open in case it is set again.
    const stopped = "WARM_URL is not set";
    for (const { id, requested } of passes) if (requested) await endPass(db, id, { stopped }, host.now());
    return host.log("warn", `no warm is sent, since ${stopped}`);
  }
  if (passes.every((pass) => isPaused(pass, host.now()))) {
    // The sender that paused may have died before it could post a message for the pause's end.
    if (message.standby) await post(warmer, wakeUpFor(passes));
    return;
  }

  const cover = coverUntil(warmer, lastEnd(passes));
  await cover.renew();
  try {
    if (await takeShift({ ...warmer, application }, cover, delivery)) await wakeOpenPass(warmer);
  } catch (error) {
    if (!cover.isPosted()) throw error;
    noteFailure(host, error);
  }
}

function isPaused({ paused_until }: OpenPass, now: Date): boolean {
  return paused_until !== null && paused_until > now;
}

/** For when the first of these passes can go on. */
function wakeUpFor(passes: OpenPass[]): WakeUp {
  const at = Math.min(...passes.map(({ paused_until }) => paused_until?.getTime() ?? 0));
  return { at: at ? new Date(at) : undefined, until: lastEnd(passes) };
}

/** Keeps a standby message on its way for as long as a sender is at work. */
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
async function takeShift(warmer: Warmer & Sender, cover: Cover, { remainingMs }: Delivery): Promise<boolean> {
  const { host, db } = warmer;
  await using lease = await takeLease(host, db, "sender");
  if (!lease) return false;

  const slots = emptySlots();
  const running = new Map<string, Promise<unknown>>();
  const failures: unknown[] = [];
  async function startOpenPasses(): Promise<void> {
    // If a pass's sender finishes during this read, the row may be out of date. So that pass is left to the next call.
    const wereRunning = new Set(running.keys());
    for (const pass of await readOpenPasses(db, host.now())) {
      if (wereRunning.has(pass.id) || running.has(pass.id) || isPaused(pass, host.now())) continue;
      const sending = sendPass(warmer, { pass, slots, remainingMs, keepAlive });
      running.set(
        pass.id,
        sending.catch((error) => failures.push(error)).finally(() => running.delete(pass.id)),
      );
    }
  }
  // A wake-up that finds a sender at work is dropped, so each of its saves also looks for new work.
  const keepAlive = async (): Promise<boolean> => {
    const isOurs = await cover.renew().then(lease.renew);
    if (isOurs && !failures.length && remainingMs() >= TIME_FOR_A_WARM) await startOpenPasses();
    return isOurs;
  };

  await startOpenPasses();
  while (running.size) await Promise.all(running.values());
  if (failures.length) throw failures[0];
  return true;
}

/** Posts a wake-up if there is work left: the rest of a pass, or work that came while the lease was held. */
export async function wakeOpenPass(warmer: Waking & Pick<Sender, "db">): Promise<void> {
  const passes = await readOpenPasses(warmer.db, warmer.host.now());
  if (passes.length) await post(warmer, wakeUpFor(passes));
}

function noteFailure(host: Host, error: unknown): void {
  host.count("MessagesFailed");
  host.log("error", "the warmer could not reach Postgres or its queue, and will try again", {
    error: messageOf(error),
  });
}
