// Whose fault a failure is. Nothing here reads a clock or a store.
//
// A failure is first only noted. When a warm that was sent after it succeeds, the application works, so the failure was
// its variant's own. After several failures in a row the sender is in doubt, and sends probes: one warm at a time, each
// to a project drawn from the whole pass. If those fail too, it is an outage or a bad token, and no variant is at fault.
// If one succeeds, an outage may have just ended, so each of those several warms gets a second try.

import { MINUTE, SECOND } from "../../runtime/time.ts";
import type { Answer, Failure, Success } from "../application/answer.ts";
import { isFailure, isThrottle } from "../application/answer.ts";
import { type Cause, countFailure, FAILURES_TO_BREAK, type Holds, holdUntil, startHolds } from "./holds.ts";
import type { OpenPass, Pauses } from "./passes.ts";
import type { EndedWarm, Warm } from "./warms.ts";

/** After this many failures in a row, the sender suspects an outage, and is "in doubt". */
const SEVERAL_FAILURES = 4;
/** How many probes must fail before the pass pauses, or stops. A stop is final, so it takes more. */
const PROBES = { toPause: 5, toStop: 20 };
/** If fewer projects than this are failing and there are no others to probe, it is not taken for an outage. */
const LEAST_FLEET = 3;
/** A warm that is throttled this often, while others are not, has failed. */
const MOST_THROTTLES = 3;
/** The wait after an answer with no Retry-After, and before a second try. It doubles with each throttle or pause. */
const FIRST_WAIT = 30 * SECOND;
/** A longer Retry-After holds only the project that got it: the projects that have not been tried may have no limit. */
const LONGEST_PAUSE = 5 * MINUTE;

/** What each of these answers means if every project gets it, and no warm of the pass has worked. The pass is then stopped. */
const REFUSALS: Partial<Record<Failure["kind"], string>> = {
  unauthorized: "the application rejected WARM_TOKEN",
  not_found: "every project that was tried got a 404, so WARM_URL is probably wrong",
};

interface Attempt<Some extends Answer = Answer> {
  warm: Warm;
  answer: Some;
  sentAt: Date;
  answeredAt: Date;
  /** How many answers the sender had got when it sent this warm, and before this answer. Many share a millisecond. */
  answersBefore: { sending: number; answer: number };
  isProbe: boolean;
}

export interface Attribution {
  isManual: boolean;
  /** Some warm of this pass has succeeded. */
  hasWorked: boolean;
  /** Failures whose fault is not known yet, and how many of those have come since the last success. */
  unexplained: Attempt<Failure>[];
  failuresInARow: number;
  holds: Holds;
  /** How often each warm has been throttled, by its position. */
  throttles: Map<number, number>;
  /** Projects whose failed warms were put back for a second try, and that have had no success since. */
  onSecondTry: Set<string>;
  outages: number;
}

/** What the sender must do with the warms whose failures, or success, have just been explained. */
export interface Ruling {
  ended: EndedWarm[];
  /** To be sent again. */
  again: Warm[];
  /** An outage: the whole pass should wait for `waitMs`, unless there is a reason to `stop` it. */
  outage?: { failure: Failure; waitMs: number; stop: string | undefined };
}

export function startAttribution({ is_manual, requested, last_success, pauses }: OpenPass): Attribution {
  return {
    isManual: is_manual,
    hasWorked: last_success > 0,
    unexplained: [],
    failuresInARow: 0,
    // One timeout must not fail all that the application asks for its project in the rest of the hour.
    holds: startHolds(requested ? { ...pauses, given_up: [] } : pauses),
    throttles: new Map(pauses.throttles),
    onSecondTry: new Set(),
    outages: pauses.outages,
  };
}

/** What the next sender must know. Its `waits` are the projects that must still wait. */
export function pausesOf(attribution: Attribution, now: number): Omit<Pauses, "causes"> {
  return {
    waits: [...attribution.holds.waits].filter(([, until]) => until > now),
    given_up: [...attribution.holds.givenUp],
    throttles: [...attribution.throttles],
    outages: attribution.outages,
  };
}

/**
 * For when all that is left are projects that must wait until after the pass. More time would not have helped their warms,
 * so those fail. False if the wait is the whole fleet's, behind a rate limit: then the pass is cut short.
 */
export function giveUpWaiting(attribution: Attribution, projects: string[], isRateLimited: boolean): boolean {
  if (isRateLimited && projects.length >= LEAST_FLEET) return false;
  for (const project of projects)
    attribution.holds.givenUp.set(project, "the project was asked to wait until after the pass");
  return true;
}

export function isInDoubt({ failuresInARow, outages }: Attribution): boolean {
  return outages > 0 || failuresInARow >= SEVERAL_FAILURES;
}

/** The projects that get no warm until their failures are explained. While in doubt, one failure is enough for that. */
export function failingProjects(attribution: Attribution): string[] {
  const least = isInDoubt(attribution) ? 1 : FAILURES_TO_BREAK;
  const byProject = Map.groupBy(attribution.unexplained, ({ warm }) => warm.project_id);
  return [...byProject].filter(([, failures]) => failures.length >= least).map(([project]) => project);
}

export function noteAttempt(attribution: Attribution, attempt: Attempt): Ruling {
  const { answer } = attempt;
  return isFailure(answer)
    ? noteFailure(attribution, { ...attempt, answer })
    : noteSuccess(attribution, { ...attempt, answer });
}

function noteFailure(attribution: Attribution, attempt: Attempt<Failure>): Ruling {
  const { warm, answer, isProbe } = attempt;
  // The warm never left, so it says nothing about the application or the project's other queries.
  if (answer.kind === "unsendable") return { ended: [failed(attempt, true)], again: [] };
  // After a timeout the project gets no more warms: each could hang as long, and this one may still be running.
  if (answer.kind === "timed_out") attribution.holds.givenUp.set(warm.project_id, answer.problem);
  if (isThrottle(answer))
    holdProject(
      attribution,
      attempt,
      answer.waitMs ?? FIRST_WAIT * 2 ** (attribution.throttles.get(warm.position) ?? 0),
    );

  // Once the application is known to work, a failure of what failed before is no sign of an outage.
  const hasFailedBefore = warm.variant_failed || warm.project_failed || attribution.onSecondTry.has(warm.project_id);
  if (attribution.hasWorked && hasFailedBefore && !isProbe) return endFailures(attribution, [attempt], true);

  attribution.unexplained.push(attempt);
  attribution.failuresInARow++;
  const probes = attribution.unexplained.filter((failure) => failure.isProbe).length;
  return probes >= (reasonToStop(attribution) ? PROBES.toStop : PROBES.toPause)
    ? attributeToOutage(attribution)
    : { ended: [], again: [] };
}

function holdProject({ holds }: Attribution, { warm, answeredAt }: Attempt, waitMs: number): void {
  holdUntil(holds, warm.project_id, answeredAt.getTime() + waitMs);
}

/** The application works, so the failures that came before are their variants' own. */
function noteSuccess(attribution: Attribution, attempt: Attempt<Success>): Ruling {
  const { warm, answer, answersBefore, answeredAt } = attempt;
  attribution.hasWorked = true;
  attribution.outages = 0;
  attribution.failuresInARow = 0;
  // A warm that was already on its way says nothing about a failure: an outage may have begun in between.
  const { earlier = [], later = [] } = Object.groupBy(attribution.unexplained, (failure) =>
    failure.answersBefore.answer < answersBefore.sending ? "earlier" : "later",
  );
  attribution.unexplained = later;
  const ruling = endFailures(attribution, earlier, true);
  attribution.holds.breakers.delete(warm.project_id);
  attribution.onSecondTry.delete(warm.project_id);

  const { kind, expires } = answer;
  // Only a result that has just been computed shows a whole TTL.
  const life_seconds =
    kind === "warmed" && expires ? Math.ceil((expires.getTime() - answeredAt.getTime()) / SECOND) : undefined;
  ruling.ended.push({ ...timesOf(attempt), outcome: kind, failures: 0, expires, life_seconds });
  return ruling;
}

/** For when nothing is left to send that could explain the failures. */
export function concludeUnexplained(attribution: Attribution): Ruling {
  // A pause would gain nothing for a project that is given up.
  const failing = failingProjects(attribution).filter((project) => !attribution.holds.givenUp.has(project));
  if (failing.length >= LEAST_FLEET) return attributeToOutage(attribution);
  const ruling = concludeAtEnd(attribution);
  attribution.outages = 0;
  return ruling;
}

/** For when the sender must stop. The failures stand, but they are held against their variants only if others work. */
export function concludeAtEnd(attribution: Attribution): Ruling {
  const isOwn = attribution.hasWorked && !isInDoubt(attribution);
  attribution.failuresInARow = 0;
  return endFailures(attribution, attribution.unexplained.splice(0), isOwn);
}

export function durationOf({ sentAt, answeredAt }: Attempt): number {
  return answeredAt.getTime() - sentAt.getTime();
}

/** What a try takes from the budget. A failure takes no more than its estimate, or tenants that hang would use it all up. */
export function chargedMs(attempt: Attempt): number {
  const ms = durationOf(attempt);
  return isFailure(attempt.answer) ? Math.min(ms, attempt.warm.cost_ms) : ms;
}

function timesOf(attempt: Attempt): Pick<EndedWarm, "position" | "sent_at" | "answered_at" | "ms"> {
  const { warm, sentAt, answeredAt } = attempt;
  return { position: warm.position, sent_at: sentAt, answered_at: answeredAt, ms: chargedMs(attempt) };
}

/** Whether a 404 means that the project is gone depends on its other warms, so totals.ts may count it as `failed` instead. */
function causeOf({ kind, problem }: Failure): Cause {
  return { outcome: kind === "not_found" ? "project_gone" : "failed", problem };
}

/** `isOwn` says that the variant was at fault, so that the failure counts toward its back-off. */
function failed(attempt: Attempt<Failure>, isOwn: boolean): EndedWarm {
  return { ...timesOf(attempt), ...causeOf(attempt.answer), failures: attempt.warm.failures + Number(isOwn) };
}

/** The failure is stored all the same, so that the next draw and the next pass begin with other projects. */
function putBack(ruling: Ruling, attempt: Attempt<Failure>): void {
  ruling.ended.push({ ...failed(attempt, false), is_put_back: true });
  ruling.again.push(attempt.warm);
}

function endFailures(attribution: Attribution, failures: Attempt<Failure>[], isOwn: boolean): Ruling {
  const ruling: Ruling = { ended: [], again: [] };
  // An outage may end before the probes start, or leave too few projects to probe. So several failures get a second try.
  const mayBeOutage = attribution.hasWorked && failures.length >= SEVERAL_FAILURES;
  const getsNoSecondTry = new Set([...attribution.onSecondTry, ...attribution.holds.givenUp.keys()]);
  for (const attempt of failures) {
    const { warm, answer } = attempt;
    if (isThrottle(answer)) {
      const throttles = (attribution.throttles.get(warm.position) ?? 0) + 1;
      attribution.throttles.set(warm.position, throttles);
      if (throttles < MOST_THROTTLES) {
        ruling.again.push(warm);
        continue;
      }
    } else if (mayBeOutage && !getsNoSecondTry.has(warm.project_id)) {
      attribution.onSecondTry.add(warm.project_id);
      holdProject(attribution, attempt, FIRST_WAIT);
      putBack(ruling, attempt);
      continue;
    }
    ruling.ended.push(failed(attempt, isOwn));
    // A query that is known to be broken must not keep its project's other queries from being tried.
    if (!warm.variant_failed) countFailure(attribution.holds, warm.project_id, causeOf(answer));
  }
  return ruling;
}

function reasonToStop({ unexplained, hasWorked, isManual }: Attribution): string | undefined {
  const { answer: last } = unexplained.at(-1) as Attempt<Failure>;
  const isRefused = !hasWorked && unexplained.every(({ answer }) => answer.kind === last.kind);
  if (isRefused && last.kind in REFUSALS) return REFUSALS[last.kind];
  // Someone is waiting for a manual pass, and would rather hear of an outage than sit through it.
  return isManual && !isThrottle(last) ? `one project after another failed (${last.problem})` : undefined;
}

function attributeToOutage(attribution: Attribution): Ruling {
  const stop = reasonToStop(attribution);
  const failures = attribution.unexplained.splice(0);
  const { answer: failure } = failures.at(-1) as Attempt<Failure>;
  const waitMs = Math.min(failure.waitMs ?? FIRST_WAIT * 2 ** attribution.outages, LONGEST_PAUSE);
  attribution.outages++;
  const ruling: Ruling = { ended: [], again: [], outage: { failure, waitMs, stop } };
  for (const attempt of failures) {
    if (attribution.holds.givenUp.has(attempt.warm.project_id)) ruling.ended.push(failed(attempt, false));
    // A rate limit that our own requests have used up says nothing of the projects that happened to meet it.
    else if (attempt.answer.kind === "rate_limited" && attribution.hasWorked) ruling.again.push(attempt.warm);
    else putBack(ruling, attempt);
  }
  return ruling;
}
