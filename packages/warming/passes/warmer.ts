import pMap from "p-map";
import type { Delivery } from "../../runtime/handlers.ts";
import type { Host } from "../../runtime/host.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import type { Send } from "../../runtime/queue.ts";
import { HOUR, MINUTE, plus, SECOND } from "../../runtime/time.ts";
import { MAX_DELAY_SECONDS } from "../../runtime/topology.ts";
import type { Answer } from "../application/answer.ts";
import type { Application } from "../application/warm.ts";
import { WARM_TIMEOUT } from "../application/warm.ts";
import { isWithheld } from "../forecast/budget.ts";
import type { WarmingSettings } from "../settings.ts";
import { readWarmingSettings } from "../settings.ts";
import type { Attempt, ClaimVerdict } from "./blame.ts";
import { haltOf, judgeClaim, judgeFleet } from "./blame.ts";
import type { Claim, ClaimedWarm, Released } from "./claims.ts";
import { claimBest, isStillHeld, nextLook, releaseClaim } from "./claims.ts";
import type { Outcome, WarmMessage } from "./passes.ts";
import { stopPass, toMessage } from "./passes.ts";
import { pausePass } from "./warms.ts";

const IN_FLIGHT = 2;
/** How often a claim asks whether it should go on. This bounds a message's statements, however many warms it makes. */
const RECHECK = 5 * SECOND;
/** Our own last result and this pass's warm are due at the same moment, give or take this. */
const CLOCK_SLACK = 5 * MINUTE;

export interface Warmer {
  host: Host;
  db: Postgres;
  warm: Send;
  application: Application;
}

/** One message of the warm queue. There is one for each project with warms waiting, but it may work on any. */
export async function runWarmer(warmer: Warmer, message: WarmMessage, delivery: Delivery): Promise<void> {
  const { host, db } = warmer;
  const again = (at: Date): Promise<void> => warmer.warm([toMessage({ ...message, at }, host.now())]);
  // SQS delays a message by 15 minutes at most.
  if (message.at && message.at > host.now()) return again(message.at);

  const settings = await readWarmingSettings(db);
  if (!settings.WEB_ANALYTICS_WARMING_ENABLED)
    return stopPass(db, message.pass_id, "warming was switched off", host.now());
  const claim = await claimBest(db, message.pass_id, settings.WEB_ANALYTICS_WARMING_BLOCKLIST, host.now());
  if (!claim) {
    const look = await nextLook(db, message.pass_id, host.now());
    // After a pause the messages come back a second apart, so that they do not all meet the limit again.
    return look && again(plus(look.at, look.paused ? (message.seat % MAX_DELAY_SECONDS) * SECOND : 0));
  }

  const verdict = judgeClaim(claim, await sendWarms(warmer, claim, settings, delivery));
  countResults(host, verdict);
  // The warms have been paid for, and a redelivery would make them again: storing them is worth a second try.
  const release = (): Promise<Released | undefined> => releaseClaim(db, claim, verdict, host.now());
  const released = await release().catch(release);
  if (released) await actForFleet(warmer, claim, verdict, released);
  // Without a word from the release, there may be more. The pass's end bounds this chain of messages.
  const moreAt = released ? released.more_at : host.now();
  if (moreAt && moreAt < claim.ends_at) await again(moreAt);
}

/** Sends the claim's warms, best first, until they are done or something says to stop. */
async function sendWarms(
  warmer: Warmer,
  claim: Claim,
  settings: WarmingSettings,
  delivery: Delivery,
): Promise<Attempt[]> {
  const { host, db } = warmer;
  const attempts: Attempt[] = [];
  let check = { at: host.now(), passed: Promise.resolve(true) };

  async function isStillWanted(): Promise<boolean> {
    const { WEB_ANALYTICS_WARMING_ENABLED: enabled, WEB_ANALYTICS_WARMING_BLOCKLIST: blocklist } =
      await readWarmingSettings(db);
    return enabled && !blocklist.includes(claim.project_id) && isStillHeld(db, claim, host.now());
  }

  async function mayGoOn(): Promise<boolean> {
    const spentMs = attempts.reduce((sum, { ms }) => sum + ms, 0);
    const hasTime = delivery.remainingMs() > WARM_TIMEOUT + 10 * SECOND && host.now() < claim.ends_at;
    if (!hasTime || spentMs >= claim.allowance_ms || haltOf(claim, attempts)) return false;
    if (host.now() >= plus(check.at, RECHECK)) check = { at: host.now(), passed: isStillWanted().catch(() => false) };
    return check.passed;
  }

  await pMap(
    claim.warms,
    async (warm) => {
      if (!(await mayGoOn())) return;
      const sentAt = host.now();
      const withheld =
        !claim.whole && isWithheld(claim.pass_id, warm.variant_id, settings.WEB_ANALYTICS_WARMING_HOLDOUT_SHARE);
      const answer = withheld ? { kind: "withheld" as const } : await sendWarm(warmer, claim, warm, delivery);
      if ("problem" in answer)
        host.log("warn", "warm failed", {
          project: claim.project_id,
          variant: warm.variant_id,
          problem: answer.problem,
        });
      attempts.push({ warm, answer, sentAt, ms: withheld ? 0 : host.now().getTime() - sentAt.getTime() });
    },
    { concurrency: IN_FLIGHT },
  );
  return attempts;
}

/** A result that turns out to be cached, but will not last until the next pass, is asked for again by force. */
async function sendWarm(
  { host, application }: Warmer,
  claim: Claim,
  { query, force, covered_until }: ClaimedWarm,
  delivery: Delivery,
): Promise<Answer> {
  const request = { project_id: claim.project_id, query, force };
  const answer = await application(request);
  if (answer.kind !== "already_fresh" || force || claim.whole || delivery.remainingMs() < WARM_TIMEOUT + 5 * SECOND)
    return answer;
  const expires = answer.expires ?? covered_until;
  const leavesGap =
    expires && expires > plus(host.now(), -CLOCK_SLACK) && expires < plus(host.now(), HOUR - CLOCK_SLACK);
  return leavesGap ? application({ ...request, force: true }) : answer;
}

function countResults(host: Host, { results, throttled }: ClaimVerdict): void {
  const count = (...outcomes: Outcome[]): number =>
    results.filter(({ outcome }) => outcome && outcomes.includes(outcome)).length;
  host.count("ShapesSucceeded", count("warmed", "already_fresh"));
  host.count("ShapesFailed", count("failed", "project_gone"));
  host.count("WarmsThrottled", throttled);
}

async function actForFleet(
  { host, db }: Warmer,
  claim: Claim,
  verdict: ClaimVerdict,
  released: Released,
): Promise<void> {
  const fleet = judgeFleet(claim, verdict, released);
  if (fleet === "token_rejected") {
    host.count("WarmTokenRejected");
    host.log("error", "the application rejected WARM_TOKEN; the pass is stopped", { pass: claim.pass_id });
    await stopPass(db, claim.pass_id, "the application rejected WARM_TOKEN", host.now());
  } else if (fleet) {
    await pausePass(db, claim.pass_id, plus(host.now(), fleet.pauseMs), verdict.suspicion === "rate_limited");
  }
}
