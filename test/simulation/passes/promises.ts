// What must hold of warm passes, judged by the requests that left the warmers, not by what the warmers recorded.
import { MINUTE, SECOND } from "../../../packages/runtime/time.ts";
import type { Pass } from "../../../packages/warming/payoff/totals.ts";
import { TURNS } from "../../../packages/warming/send/warms.ts";
import type { Invocation } from "./lambda.ts";

export interface Sent {
  from: Invocation;
  /** Its pass, the hour in which that began, and its place there. */
  pass: string;
  hour: number;
  position: number;
  isRequested: boolean;
  force: boolean;
  project: string;
  n: number;
  at: number;
  answeredAt?: number;
  /** The application answered with a result. */
  computed?: boolean;
  /** The sender gave up waiting for the answer. */
  timedOut?: boolean;
}

export interface Evidence {
  sent: Sent[];
  /** When Postgres could not be reached. */
  outages: { from: number; to: number }[];
  barredAt: Map<string, number>;
  limits: { inFlight: number; budgetMs: number; requests: number };
}

/** A sender saves this often, and notices a deletion within NOTICE_MS. */
const SAVE_MS = 3 * SECOND;
const NOTICE_MS = 5 * SECOND;

/** Requested warms may exceed the limit on requests in flight by this many. */
const EXTRA_SLOTS = 4;

const same = (a: Sent, b: Sent) => a.pass === b.pass && a.position === b.position;

/** Its sender was cut off from Postgres at some time, so it may have lost its lease, and what it had not saved. */
function wasCutOff({ outages }: Evidence, { startedAt, endedAt = Infinity }: Invocation) {
  return outages.some(({ from, to }) => from <= endedAt && to >= startedAt);
}

/** Its outcome may never have been stored. */
function mayBeLost(evidence: Evidence, { from, answeredAt = Infinity }: Sent) {
  return answeredAt >= (from.killedAt ?? Number.NaN) - SAVE_MS || wasCutOff(evidence, from);
}

/** It counts the requested warms of this hour that the sender has had time to save. */
export function hasSpentItsTenth(evidence: Evidence, project: string, hour: number, now: number): boolean {
  const spentMs = evidence.sent
    .filter((one) => one.isRequested && one.project === project && one.hour === hour && one.computed)
    .filter((one) => one.answeredAt < now - NOTICE_MS && !mayBeLost(evidence, one))
    .reduce((sum, one) => sum + one.answeredAt - one.at, 0);
  return spentMs >= evidence.limits.budgetMs / 10;
}

/** As each request leaves. Gives the promise that it breaks, if any. */
export function brokenBy(request: Sent, evidence: Evidence): string | undefined {
  const { sent, limits, barredAt } = evidence;
  const { from, project, at, hour, isRequested } = request;
  if (
    at > (barredAt.get(project) ?? Infinity) + NOTICE_MS &&
    !sent.some((one) => one.from === from && same(one, request))
  )
    return `${project} was warmed after it was deleted or blocklisted`;
  if (sent.some((one) => one.from !== from && one.at > (sent.find((own) => own.from === from)?.at ?? at)))
    return "two senders were at work at once";

  const isLive = (one: Sent) => one.from === from || !(one.from.killedAt || wasCutOff(evidence, one.from));
  const inFlight = sent.filter((one) => one.answeredAt === undefined && isLive(one));
  if (inFlight.length >= limits.inFlight + EXTRA_SLOTS) return "too many requests were in flight";
  if (!isRequested && inFlight.filter((one) => !one.isRequested).length >= limits.inFlight)
    return "a pass took a slot that is kept for requested warms";
  if (inFlight.filter((one) => one.project === project).length >= 2)
    return `${project} had over two requests in flight`;

  const known = sent.filter((one) => one.from === from || !mayBeLost(evidence, one));
  const counted = known.filter((one) => one.pass === request.pass);
  const beside = known.filter((one) => one.hour === hour && one.isRequested !== isRequested);
  if (counted.length + beside.length >= limits.requests)
    return "a pass and its hour's requested warms together sent more than MAX_REQUESTS";
  // A failure is charged its estimate at most, which the wire does not know.
  const charged = counted.filter(({ computed }) => computed);
  const spentMs = charged.reduce((sum, one) => sum + ((one.answeredAt ?? one.at) - one.at), 0);
  const isRepeat = sent.some((one) => one.from === from && same(one, request));
  // Requests that end in the same instant may be known to the wire before they are to the sender.
  const justNow = charged.filter((one) => one.answeredAt === at).reduce((sum, one) => sum + at - one.at, 0);
  if (!isRepeat && spentMs - justNow >= limits.budgetMs) return "a warm started after the budget was spent";

  const isFirstOfRequest = request.position < TURNS;
  if (isRequested && !isRepeat && !isFirstOfRequest && hasSpentItsTenth(evidence, project, hour, at))
    return `a requested warm of ${project} started after it had spent its tenth`;

  const hasTimedOut = counted.some((one) => one.project === project && one.timedOut && one.answeredAt < at);
  if (!isRequested && !isRepeat && hasTimedOut)
    return `${project} got a further warm in the pass in which it timed out`;

  const earlier = counted.find((one) => one.from !== from && same(one, request) && one.computed);
  if (earlier) return `${project} ${request.n} was warmed again, though its outcome had had time to be stored`;
}

/** Once a pass has ended. */
export function brokenIn(pass: Pass, evidence: Evidence): string | undefined {
  const { shapes: planned, warmed, already_fresh, failed, backed_off, project_gone, over_budget, dropped } = pass;
  const total = warmed + already_fresh + failed + backed_off + project_gone + over_budget + dropped;
  if (planned !== null && (total !== planned || pass.pending)) return `the counts of ${pass.id} do not add up`;

  const sent = evidence.sent.filter((one) => one.pass === pass.id);
  const certain = sent.filter((one) => !mayBeLost(evidence, one));
  if (pass.requests > sent.length || pass.requests < certain.length) return `${pass.id} miscounts its requests`;
  const warms = (some: Sent[]) => new Set(some.map(({ position }) => position)).size;
  // A deletion turns a warm that is in flight into `project_gone`.
  const least = warms(certain.filter(({ computed, project }) => computed && !evidence.barredAt.has(project)));
  if (warmed + already_fresh > warms(sent.filter(({ computed }) => computed)) || warmed < least)
    return `${pass.id} miscounts its successes`;
}

/** For a kill after which the network was sound: the pass went on within 5 minutes, if it was ever to go on. */
export function wasReplacedLate(killed: Invocation, { sent }: Evidence): boolean {
  const pass = sent.findLast(({ from }) => from === killed)?.pass;
  const next = sent.find((one) => one.pass === pass && one.from !== killed && one.at >= killed.killedAt);
  return Boolean(next) && next.at > killed.killedAt + 5 * MINUTE;
}
