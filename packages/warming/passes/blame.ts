// Whose fault a failure is. Nothing here reads a clock or a store.
//
// A failure is first only noted. When a warm that was sent after it succeeds, the application works, so the failure was
// its variant's own. After several failures in a row the sender is in doubt, and sends probes: one warm at a time, each
// to a project drawn from the whole pass. If those fail too, it is an outage or a bad token, and no variant is blamed.

import { MINUTE, SECOND } from "../../runtime/time.ts";
import type { Answer, Failure, Success } from "../application/answer.ts";
import { isFailure, isThrottle } from "../application/answer.ts";
import type { OpenPass, Pauses } from "./passes.ts";
import type { Outcome } from "./totals.ts";
import type { EndedWarm, Warm } from "./warms.ts";

/** This many failures in a row raise the doubt. As many of one project's open its breaker. */
const SEVERAL_FAILURES = 4;
/** How many probes must fail before the pass pauses, or stops. A stop is final, so it takes more. */
const PROBES = { toPause: 5, toStop: 20 };
/** With fewer failing projects than this and no others to draw, the fault may as well be theirs. */
const LEAST_FLEET = 3;
/** A warm that is throttled this often, while others are not, has failed. */
const MOST_THROTTLES = 3;
/** For an answer that names no wait. It doubles each time. */
const FIRST_WAIT = 30 * SECOND;
/** A longer Retry-After holds only the project that got it: the projects that have not been tried may have no limit. */
const LONGEST_PAUSE = 5 * MINUTE;

/** What each of these answers means if every project gets it. Waiting would not mend that, so the pass is stopped. */
const REFUSALS: Partial<Record<Failure["kind"], string>> = {
  unauthorized: "the application rejected WARM_TOKEN",
  not_found: "every project that was tried got a 404, so WARM_URL is probably wrong",
};

export interface Attempt<Some extends Answer = Answer> {
  warm: Warm;
  answer: Some;
  sentAt: Date;
  answeredAt: Date;
  isProbe: boolean;
}

export interface Blame {
  isManual: boolean;
  /** Some warm of this pass has succeeded. */
  hasWorked: boolean;
  /** Failures whose fault is not known yet, and how many of those have come since the last success. */
  unexplained: Attempt<Failure>[];
  failuresInARow: number;
  /** Each project's explained failures since its last success, and the outcome of the latest. */
  breakers: Map<string, { failures: number; outcome: Outcome }>;
  waits: Map<string, number>;
  throttles: Map<number, number>;
  outages: number;
}

export interface Ruling {
  ended: EndedWarm[];
  /** To be sent again. */
  again: Warm[];
  /** An outage: the whole pass should wait for `waitMs`, unless there is a reason to `stop` it. */
  outage?: { failure: Failure; waitMs: number; stop: string | undefined };
}

export function startBlame({ is_manual, last_success, pauses }: OpenPass): Blame {
  return {
    isManual: is_manual,
    hasWorked: last_success > 0,
    unexplained: [],
    failuresInARow: 0,
    breakers: new Map(),
    waits: new Map(pauses.waits),
    throttles: new Map(pauses.throttles),
    outages: pauses.outages,
  };
}

/** What the next sender must know. Its `waits` are the projects that must still wait. */
export function pausesOf({ waits, throttles, outages }: Blame, now: number): Pauses {
  return { waits: [...waits].filter(([, until]) => until > now), throttles: [...throttles], outages };
}

export function isInDoubt({ failuresInARow, outages }: Blame): boolean {
  return outages > 0 || failuresInARow >= SEVERAL_FAILURES;
}

/** Those that get no warm until their failures are explained: while in doubt all that have one, or else those with several. */
export function failingProjects(blame: Blame): string[] {
  const least = isInDoubt(blame) ? 1 : SEVERAL_FAILURES;
  const byProject = Map.groupBy(blame.unexplained, ({ warm }) => warm.project_id);
  return [...byProject].filter(([, failures]) => failures.length >= least).map(([project]) => project);
}

/** If a project's breaker is open, the outcome that its remaining warms get without being sent. */
export function outcomeUnsent({ breakers }: Blame, project: string): Outcome | undefined {
  const breaker = breakers.get(project);
  return breaker && breaker.failures >= SEVERAL_FAILURES ? breaker.outcome : undefined;
}

export function noteAttempt(blame: Blame, attempt: Attempt): Ruling {
  const { answer } = attempt;
  return isFailure(answer) ? noteFailure(blame, { ...attempt, answer }) : noteSuccess(blame, { ...attempt, answer });
}

function noteFailure(blame: Blame, attempt: Attempt<Failure>): Ruling {
  const { warm, answer, answeredAt, isProbe } = attempt;
  if (isThrottle(answer)) {
    const waitMs = answer.waitMs ?? FIRST_WAIT * 2 ** (blame.throttles.get(warm.position) ?? 0);
    blame.waits.set(warm.project_id, Math.max(answeredAt.getTime() + waitMs, blame.waits.get(warm.project_id) ?? 0));
  }
  // Once the token and the address are known to work, a 401, a 404, or a failure of what failed before is no sign of an outage.
  const isNoSurprise = answer.kind in REFUSALS || warm.variant_failed || warm.project_failed;
  if (blame.hasWorked && isNoSurprise && !isProbe) return endFailures(blame, [attempt], true);

  blame.unexplained.push(attempt);
  blame.failuresInARow++;
  const probes = blame.unexplained.filter((failure) => failure.isProbe).length;
  return probes >= (reasonToStop(blame) ? PROBES.toStop : PROBES.toPause)
    ? blameOutage(blame)
    : { ended: [], again: [] };
}

/** The application works, so the failures that came before are their variants' own. */
function noteSuccess(blame: Blame, attempt: Attempt<Success>): Ruling {
  const { warm, answer, sentAt, answeredAt } = attempt;
  blame.hasWorked = true;
  blame.outages = 0;
  blame.failuresInARow = 0;
  // A warm that was already on its way says nothing about a failure: an outage may have begun in between.
  const { earlier = [], later = [] } = Object.groupBy(blame.unexplained, (failure) =>
    failure.answeredAt <= sentAt ? "earlier" : "later",
  );
  blame.unexplained = later;
  const ruling = endFailures(blame, earlier, true);
  blame.breakers.delete(warm.project_id);

  const { kind, expires } = answer;
  // Only a result that has just been computed shows a whole life.
  const life_seconds =
    kind === "warmed" && expires ? Math.ceil((expires.getTime() - answeredAt.getTime()) / SECOND) : undefined;
  ruling.ended.push({ ...timesOf(attempt), outcome: kind, failures: 0, expires, life_seconds });
  return ruling;
}

/** For when nothing is left to send that could explain the failures. */
export function concludeUnexplained(blame: Blame): Ruling {
  if (failingProjects(blame).length >= LEAST_FLEET) return blameOutage(blame);
  const ruling = concludeAtEnd(blame);
  blame.outages = 0;
  return ruling;
}

/** For when the sender must stop. The failures stand, but they are held against their variants only if others work. */
export function concludeAtEnd(blame: Blame): Ruling {
  const isOwn = blame.hasWorked && !isInDoubt(blame);
  blame.failuresInARow = 0;
  return endFailures(blame, blame.unexplained.splice(0), isOwn);
}

function timesOf({ warm, sentAt, answeredAt }: Attempt): Pick<EndedWarm, "position" | "sent_at" | "ms"> {
  return { position: warm.position, sent_at: sentAt, ms: answeredAt.getTime() - sentAt.getTime() };
}

/** A failure that `isOwn` counts toward its variant's back-off. */
function failed(attempt: Attempt<Failure>, isOwn: boolean): EndedWarm {
  const outcome = attempt.answer.kind === "not_found" ? "project_gone" : "failed";
  return { ...timesOf(attempt), outcome, failures: attempt.warm.failures + Number(isOwn) };
}

function endFailures(blame: Blame, failures: Attempt<Failure>[], isOwn: boolean): Ruling {
  const ruling: Ruling = { ended: [], again: [] };
  for (const attempt of failures) {
    const { warm, answer } = attempt;
    if (isThrottle(answer)) {
      const throttles = (blame.throttles.get(warm.position) ?? 0) + 1;
      blame.throttles.set(warm.position, throttles);
      if (throttles < MOST_THROTTLES) {
        ruling.again.push(warm);
        continue;
      }
    }
    const ended = failed(attempt, isOwn);
    ruling.ended.push(ended);
    // A query that is known to be broken must not keep its project's other queries from being tried.
    if (warm.variant_failed) continue;
    const before = blame.breakers.get(warm.project_id)?.failures ?? 0;
    blame.breakers.set(warm.project_id, { failures: before + 1, outcome: ended.outcome });
  }
  return ruling;
}

function reasonToStop({ unexplained, hasWorked, isManual }: Blame): string | undefined {
  const { answer: last } = unexplained.at(-1) as Attempt<Failure>;
  const isRefused = !hasWorked && unexplained.every(({ answer }) => answer.kind === last.kind);
  if (isRefused && last.kind in REFUSALS) return REFUSALS[last.kind];
  // Someone is waiting for a manual pass, and would rather hear of an outage than sit through it.
  return isManual && !isThrottle(last) ? `one project after another failed (${last.problem})` : undefined;
}

/** The failures are stored all the same, so that the next draw and the next pass begin with other projects. */
function blameOutage(blame: Blame): Ruling {
  const stop = reasonToStop(blame);
  const failures = blame.unexplained.splice(0);
  const { answer: failure } = failures.at(-1) as Attempt<Failure>;
  const waitMs = Math.min(failure.waitMs ?? FIRST_WAIT * 2 ** blame.outages, LONGEST_PAUSE);
  blame.outages++;
  // A rate limit that our own requests have used up says nothing of the projects that happened to meet it.
  const telling = failures.filter(({ answer }) => answer.kind !== "rate_limited" || !blame.hasWorked);
  return {
    ended: telling.map((attempt) => ({ ...failed(attempt, false), is_put_back: true })),
    again: failures.map(({ warm }) => warm),
    outage: { failure, waitMs, stop },
  };
}
