// Where hits are logged, the log shows who read each warm, and so what it spared.

import { SECOND } from "../../runtime/time.ts";
import type { CacheClock } from "../forecast/history.ts";
import { servesUntil } from "../forecast/history.ts";
import { PASS_PERIOD } from "../forecast/timing.ts";
import { KIND } from "../ingest/demand.ts";

/** Times are in epoch seconds. */
export interface SentWarm {
  cost_ms: number;
  /** When its pass was started. */
  planned: number;
  sent: number;
  ttl: number;
  clock: CacheClock | null;
  /** When the result before it expired. */
  covered_until: number;
}

/** All that the log has of a variant around a warm: hits, users' computations and our warms, each when it ended. */
export interface Logged {
  rows: [time: number, kind: number][];
  /** Its dates move. */
  moves: boolean;
  /** When the application said that its project's data had changed. */
  changes?: number[];
}

/** The first change of the project's data after the warm was sent. It ends the result even if the warm was still running. */
export function changeAfter({ sent }: SentWarm, { changes }: Logged): number {
  return changes?.find((time) => time > sent) ?? Infinity;
}

/** Up to when requests are credited to a warm: until its result expires, but at least until the next pass. */
export function followedUntil({ sent, ttl, clock }: SentWarm): number {
  return Math.max(servesUntil(sent, ttl, { moves: false, clock }), sent + PASS_PERIOD);
}

/** Whether the first request after the warm, while its result should have lasted, was a hit. */
export function wasRead({ planned, sent, ttl, clock }: SentWarm, { rows, moves, changes }: Logged): boolean {
  const [time = Infinity, kind] = rows.find((row) => row[0] >= sent && row[1] !== KIND.warm) ?? [];
  return kind === KIND.hit && time < servesUntil(sent, ttl, { moves, clock, changes }, planned);
}

/**
 * The misses that a cache with no warming would have had, less those that there were. A warm expires earlier than its
 * reader's own result would have, so a reload may miss that would otherwise have been a hit.
 */
export function missesSpared(warm: SentWarm, logged: Logged): number {
  if (!wasRead(warm, logged)) return 0;
  const { sent, ttl, clock, covered_until, cost_ms } = warm;
  const { rows, moves, changes } = logged;
  const expiryOf = (computedAt: number): number => servesUntil(computedAt, ttl, { moves, clock, changes });
  const cost = cost_ms / SECOND;
  // Hits up to `covered_until` are credited to the previous warm. With a TTL under an hour, that warm is followed only
  // until this pass, so they are credited here.
  const from = ttl < PASS_PERIOD ? sent : Math.max(sent, covered_until);
  const until = Math.min(followedUntil(warm), changeAfter(warm, logged));

  let [spared, realExpiry, unwarmedExpiry] = [0, 0, 0];
  for (const [time, kind] of rows) {
    const isHit = kind === KIND.hit;
    // A TTL starts when the computation ends. For a poller, those seconds decide whether its next request is a hit.
    const start = isHit ? time : time - cost;
    if (kind !== KIND.warm) {
      // A miss of a result that should have been there, or a hit of one that should not, has a cause of its own, such as a
      // forced refresh. It would have come out the same with no warming.
      const shouldHit = start < realExpiry || (start >= sent && start < expiryOf(sent));
      const wouldMiss = isHit === shouldHit ? start >= unwarmedExpiry : !isHit;
      if (wouldMiss) unwarmedExpiry = expiryOf(start + cost);
      if (start >= from && start < until) spared += Number(wouldMiss) - Number(!isHit);
    }
    if (!isHit) realExpiry = expiryOf(time);
  }
  return spared;
}
