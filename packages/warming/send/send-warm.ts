// Sends one warm, and counts its HTTP requests and its answer.

import { epochSeconds, SECOND } from "../../runtime/time.ts";
import type { Answer, Failure } from "../application/answer.ts";
import { isFailure, isThrottle } from "../application/answer.ts";
import { chargedMs, durationOf, isInDoubt, noteAttempt } from "./attribution.ts";
import { needsForce } from "./plan.ts";
import type { Sending } from "./sending.ts";
import { apply } from "./sending.ts";
import { requestsBeside } from "./slots.ts";
import type { Warm } from "./warms.ts";

export function hasRequestsLeft({ pass, slots, progress }: Sending): boolean {
  return !pass.max_requests || progress.requests + requestsBeside(pass, slots) < pass.max_requests;
}

/** Adds to the pass's count of HTTP requests, and gives the new total. */
function countRequests({ pass, progress, slots }: Sending, count: number): number {
  progress.requests += count;
  slots.made.set(pass.id, { pass, requests: progress.requests });
  return progress.requests;
}

/** Returns at once. The answer wakes every pass that is waiting for a slot. */
export function startWarm(sending: Sending, warm: Warm): void {
  const { host, progress, attribution, inFlight, slots } = sending;
  const isProbe = isInDoubt(attribution);
  const sentAt = host.now();
  const answersAtSending = sending.answers;
  for (const warms of [inFlight, slots.inFlight]) warms.add(warm);
  const number = countRequests(sending, 1);
  void ask(sending, warm).then((answer) => {
    const answeredAt = host.now();
    for (const warms of [inFlight, slots.inFlight]) warms.delete(warm);
    const answersBefore = { sending: answersAtSending, answer: sending.answers++ };
    const attempt = { warm, answer, sentAt, answeredAt, answersBefore, isProbe };
    progress.spent_ms += chargedMs(attempt);
    host.count("WarmSeconds", durationOf(attempt) / SECOND);
    if (isFailure(answer)) noteFailure(sending, warm, answer);
    else noteSuccess(sending, number);
    apply(sending, noteAttempt(attribution, attempt));
    for (const wake of slots.wakers) wake();
  });
}

function noteSuccess({ host, progress }: Sending, requestNumber: number): void {
  progress.last_success = Math.max(progress.last_success, requestNumber);
  // Despite their names, ShapesSucceeded and ShapesFailed count warms.
  host.count("ShapesSucceeded");
}

function noteFailure(sending: Sending, { project_id, variant_id }: Warm, failure: Failure): void {
  const { host, progress } = sending;
  progress.problem = failure.problem;
  if (isThrottle(failure)) progress.throttled++;
  if (failure.kind === "unsendable") countRequests(sending, -1);
  host.count(isThrottle(failure) ? "WarmsThrottled" : "ShapesFailed");
  host.log("warn", "warm failed", { project: project_id, variant: variant_id, problem: failure.problem });
}

/**
 * A result that turns out to be cached, but says that it expires before the pass ends, is asked for again by force.
 * One that is still served well after its expiry is not: PostHog, for one, keeps a closed range of dates for good.
 */
async function ask(sending: Sending, warm: Warm): Promise<Answer> {
  const { application, pass } = sending;
  const mayRepeat = (): boolean => {
    if (!hasRequestsLeft(sending) || sending.barred.has(warm.project_id)) return false;
    countRequests(sending, 1);
    return true;
  };
  const answer = await application(warm, mayRepeat);
  const expires = answer.kind === "already_fresh" ? answer.expires : undefined;
  const leavesGap =
    expires && expires < pass.ends_at && needsForce(epochSeconds(expires), epochSeconds(sending.host.now()));
  if (!leavesGap || warm.force || pass.whole || !mayRepeat()) return answer;
  return application({ ...warm, force: true }, mayRepeat);
}
