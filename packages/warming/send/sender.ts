// Works through a pass's list. One sender runs at a time, and it has many requests in flight: a warm is only waiting.

import { messageOf } from "../../runtime/errors.ts";
import type { Host } from "../../runtime/host.ts";
import { LEASE } from "../../runtime/lease.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import { epochSeconds, MINUTE, plus, SECOND } from "../../runtime/time.ts";
import type { Answer, Failure } from "../application/answer.ts";
import { isFailure, isThrottle } from "../application/answer.ts";
import type { Application } from "../application/warm.ts";
import { WARM_TIMEOUT } from "../application/warm.ts";
import { readWarmingSettings } from "../settings.ts";
import type { Attribution, Ruling } from "./attribution.ts";
import {
  chargedMs,
  concludeAtEnd,
  concludeUnexplained,
  durationOf,
  failingProjects,
  giveUpWaiting,
  isInDoubt,
  noteAttempt,
  pausesOf,
  startAttribution,
} from "./attribution.ts";
import { causeUnsent, forgetFailures, waitingProjects } from "./holds.ts";
import type { OpenPass, PassEnd } from "./passes.ts";
import { endPass } from "./passes.ts";
import { needsForce } from "./plan.ts";
import { readOverspent } from "./room.ts";
import type { SendQueue } from "./send-queue.ts";
import { openSendQueue } from "./send-queue.ts";
import type { Slots } from "./slots.ts";
import { fullProjects, mustWait, requestsBeside, SLOTS_FOR_REQUESTED } from "./slots.ts";
import type { EndedWarm, Progress, Warm } from "./warms.ts";
import { saveProgress, TURNS } from "./warms.ts";

const SAVE_EVERY = 3 * SECOND;
/** No warm starts if the last save is older than this. That bounds how long a deletion or the switch can go unnoticed. */
const OLDEST_NEWS = 5 * SECOND;
/** A shorter pause is slept through. For a longer one, the sender hands on. */
const LONG_PAUSE = MINUTE;
/** A warm may be asked for twice, and its outcome must then be stored. */
export const TIME_FOR_A_WARM = 2 * WARM_TIMEOUT + 30 * SECOND;

export interface Sender {
  host: Host;
  db: Postgres;
  application: Application;
  mostInFlight: number;
}

/** One sender's time with a pass. */
export interface Shift {
  pass: OpenPass;
  remainingMs(): number;
  /** Called with each save. False if another sender has taken over. */
  keepAlive(): Promise<boolean>;
  slots: Slots;
  /** For a pass that gains warms while it is sent: stores some more, and gives whether there may be any. */
  addWarms?(release: (projects: string[]) => Warm[]): Promise<boolean>;
}

interface Sending extends Sender, Shift {
  queue: SendQueue;
  attribution: Attribution;
  progress: Omit<Progress, "pauses">;
  /** This pass's part of `slots.inFlight`. */
  inFlight: Set<Warm>;
  /** It is time to ask `addWarms` again. */
  mayHaveMore: boolean;
  /** How many warms have been answered in this shift. */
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

/** Sends until the pass is done, stopped or paused for long, or the sender's time is nearly up. */
export async function sendPass(sender: Sender, shift: Shift): Promise<void> {
  const { spent_ms, requests, last_success, throttled, problem, rate_limited, paused_until, id } = shift.pass;
  const { slots } = shift;
  const sending: Sending = {
    ...sender,
    ...shift,
    queue: openSendQueue(sender.db, shift.pass),
    attribution: startAttribution(shift.pass),
    progress: { spent_ms, requests, last_success, throttled, problem, rate_limited, paused_until },
    inFlight: new Set(),
    mayHaveMore: false,
    answers: 0,
    unsaved: [],
    causes: new Map(shift.pass.pauses.causes),
    barred: new Set(),
    overspent: new Set(),
    savedAt: -Infinity,
    ending: undefined,
    change: Promise.withResolvers(),
  };
  await save(sending);

  // Requested warms get the first look at a slot that comes free.
  const wake = (): void => sending.change.resolve();
  slots.wakers = shift.pass.requested ? [wake, ...slots.wakers] : [...slots.wakers, wake];
  const finished = new AbortController();
  const saving = keepSaving(sending, finished.signal);
  while (!sending.ending || sending.inFlight.size) {
    sending.change = Promise.withResolvers();
    await startAllThatCan(sending).catch((error) => noteStoreFailure(sending, error));
    if (!sending.ending || sending.inFlight.size) await sending.change.promise;
  }
  finished.abort();
  slots.wakers = slots.wakers.filter((other) => other !== wake);
  await saving;

  apply(sending, concludeAtEnd(sending.attribution));
  await save(sending);
  if (sending.ending !== "hand_on") await endPass(sender.db, id, sending.ending, sender.host.now());
}

/** Gives whether there were any. */
async function takeNewWarms(sending: Sending): Promise<boolean> {
  const { queue, attribution, progress, addWarms } = sending;
  sending.mayHaveMore = false;
  const hadSome = await addWarms?.((projects) => {
    for (const project of projects) forgetFailures(attribution.holds, project);
    // With no outage, a pause only waited for the projects that the pass had then.
    if (!attribution.outages) progress.paused_until = null;
    return queue.release();
  });
  if (!hadSome) return false;
  sending.mayHaveMore = true;
  sending.change.resolve();
  return true;
}

async function startAllThatCan(sending: Sending): Promise<void> {
  const { host, pass, queue, attribution, inFlight, slots } = sending;
  // A request that cannot be planned must not hold up the warms of those that were.
  if (sending.mayHaveMore && !sending.ending)
    await takeNewWarms(sending).catch((error) => noteStoreFailure(sending, error));
  while (mayStart(sending)) {
    const waits = waitingProjects(attribution.holds, host.now().getTime());
    const paused = waits.map(([project]) => project);
    const busy = [...failingProjects(attribution), ...fullProjects(inFlight)];
    const full = fullProjects(slots.inFlight);
    if (isInDoubt(attribution)) {
      const probe = await queue.draw(
        [...busy, ...full, ...paused, ...attribution.holds.givenUp.keys()],
        attribution.outages,
      );
      if (!probe) apply(sending, concludeUnexplained(attribution));
      // Another pass may have started warms of its project during the draw.
      else if (fullProjects(slots.inFlight).includes(probe.project_id) || mustWait(probe, slots)) return;
      else if (mayStart(sending)) take(sending, probe);
      continue;
    }

    const blocked = new Set([...busy, ...paused]);
    const isNext = ({ project_id }: Warm): boolean => !blocked.has(project_id);
    const warm = queue.waiting().find((one) => isNext(one) && !full.includes(one.project_id) && !mustWait(one, slots));
    if (warm) {
      take(sending, warm);
      continue;
    }
    // A project whose slots another pass holds is not passed over, so that its warm is at hand when one comes free.
    if (await queue.readMore(busy, paused)) continue;
    if (inFlight.size || queue.waiting().some(isNext) || sending.mayHaveMore) return;

    // Nothing can be sent, and no answer is on its way.
    if (await takeNewWarms(sending)) continue;
    if (attribution.unexplained.length) apply(sending, concludeUnexplained(attribution));
    else if (waits.length) waitForProjects(sending, waits);
    else sending.ending = pass.requested ? "hand_on" : {};
  }
}

function waitForProjects({ pass, progress, attribution }: Sending, waits: [project: string, until: number][]): void {
  const resumeAt = new Date(Math.min(...waits.map(([, until]) => until)));
  const projects = waits.map(([project]) => project);
  if (resumeAt >= pass.ends_at && giveUpWaiting(attribution, projects, progress.rate_limited)) return;
  progress.paused_until = resumeAt;
}

function mayStart(sending: Sending): boolean {
  sending.ending ??= reasonToEnd(sending);
  return !sending.ending && hasRoom(sending);
}

/** Sends a warm, unless its project is to get no more. */
function take(sending: Sending, warm: Warm): void {
  const { queue, attribution, barred, overspent } = sending;
  const { position, project_id } = warm;
  queue.take(warm);
  const cause = causeUnsent(attribution.holds, project_id);
  const isFirstOfRequest = position < TURNS;
  if (barred.has(project_id)) record(sending, { position, outcome: "project_gone" });
  else if (cause) record(sending, { position, ...cause });
  else if (overspent.has(project_id) && !isFirstOfRequest) record(sending, { position, outcome: "over_budget" });
  else start(sending, warm);
}

function record({ unsaved, causes }: Sending, ended: EndedWarm): void {
  unsaved.push(ended);
  if (ended.problem && !ended.is_put_back) causes.set(ended.problem, (causes.get(ended.problem) ?? 0) + 1);
}

function hasRequestsLeft({ pass, slots, progress }: Sending): boolean {
  return !pass.max_requests || progress.requests + requestsBeside(pass, slots) < pass.max_requests;
}

/** Gives how many the pass has made. */
function countRequests({ pass, progress, slots }: Sending, count: number): number {
  progress.requests += count;
  slots.made.set(pass.id, { pass, requests: progress.requests });
  return progress.requests;
}

function reasonToEnd(sending: Sending): Sending["ending"] {
  const { host, pass, progress, remainingMs } = sending;
  const resumeAt = new Date(Math.max(host.now().getTime(), progress.paused_until?.getTime() ?? 0));
  if (progress.spent_ms >= pass.budget_ms || !hasRequestsLeft(sending)) return { limit_reached: true };
  if (resumeAt >= pass.ends_at) return {};
  if (resumeAt > plus(host.now(), LONG_PAUSE) || remainingMs() < TIME_FOR_A_WARM) return "hand_on";
  return undefined;
}

function hasRoom({ host, pass, progress, attribution, inFlight, slots, mostInFlight, savedAt }: Sending): boolean {
  const now = host.now();
  if (now.getTime() - savedAt > OLDEST_NEWS) return false;
  if (progress.paused_until && progress.paused_until > now) return false;
  if (isInDoubt(attribution) && inFlight.size) return false;
  if (slots.inFlight.size >= mostInFlight + (pass.requested ? SLOTS_FOR_REQUESTED : 0)) return false;
  // Until a warm's time has been measured, its estimate counts against the budget.
  const expectedMs = [...inFlight].reduce((sum, { cost_ms }) => sum + Math.min(cost_ms, WARM_TIMEOUT), 0);
  return progress.spent_ms + expectedMs < pass.budget_ms;
}

function start(sending: Sending, warm: Warm): void {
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

function apply(sending: Sending, { ended, again, outage }: Ruling): void {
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

async function keepSaving(sending: Sending, finished: AbortSignal): Promise<void> {
  for (;;) {
    await sending.host.sleep(SAVE_EVERY, finished);
    if (finished.aborted) return;
    await save(sending).catch((error) => {
      noteStoreFailure(sending, error);
      // By now the lease has run out, and another sender may be at work.
      if (sending.host.now().getTime() - sending.savedAt > LEASE) sending.ending ??= "hand_on";
    });
    sending.change.resolve();
  }
}

function noteStoreFailure({ host }: Sending, error: unknown): void {
  host.log("warn", "the sender could not reach Postgres, and will try again", { error: messageOf(error) });
}

/** Stores the outcomes so far, and hears what has changed meanwhile. If it fails, they are kept for the next time. */
async function save(sending: Sending): Promise<void> {
  const { host, db, pass, progress, attribution, unsaved, queue } = sending;
  const now = host.now();
  const count = unsaved.length;
  // A warm that was put back may have been tried again since, and only its latest try counts.
  const ended = [...new Map(unsaved.map((warm) => [warm.position, warm])).values()];
  const pauses = { ...pausesOf(attribution, now.getTime()), causes: [...sending.causes] };
  const { is_open, deleted } = await saveProgress(db, pass, { ...progress, pauses }, ended, now);
  unsaved.splice(0, count);
  queue.forget(ended.filter(({ is_put_back }) => !is_put_back).map(({ position }) => position));

  const [isOurs, settings] = await Promise.all([sending.keepAlive(), readWarmingSettings(db)]);
  sending.barred = new Set([...deleted, ...settings.BLOCKLIST]);
  if (pass.requested) sending.overspent = await readOverspent(db, pass);
  sending.savedAt = host.now().getTime();
  sending.mayHaveMore = sending.addWarms !== undefined;
  if (!is_open || !isOurs) sending.ending = "hand_on";
  else if (!settings.WARMING_ENABLED) sending.ending ??= { stopped: "warming was switched off" };
}
