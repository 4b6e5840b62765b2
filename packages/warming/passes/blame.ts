// Whose fault a failure is. Nothing here reads a clock or a store.
//
// A failure is first only noted. When a warm that was sent after it succeeds, the application works, so the failure was
// its variant's own. After several failures with no success, the sender is in doubt, and sends one warm at a time, each to a
// project that is not failing. If those fail too, it is an outage or a bad token, and no variant is blamed.

import * as z from "zod";
import { stableFraction } from "../../runtime/hash.ts";
import { MINUTE, SECOND } from "../../runtime/time.ts";
import type { Answer, Failure } from "../application/answer.ts";
import { isFailure, isThrottle } from "../application/answer.ts";
import type { Outcome } from "./totals.ts";
import type { EndedWarm, Warm } from "./warms.ts";

/** This many failures in a row raise the doubt. As many of one project's, with no success, end that project's pass. */
const SEVERAL_FAILURES = 4;
/** How many warms must fail while in doubt before the pass pauses, or stops. A stop is final, so it takes more. */
const PROBES = { toPause: 5, toStop: 20 };
/** With fewer failing projects than this and no others to try, the fault is taken to be theirs. */
const LEAST_FLEET = 3;
/** A warm that is throttled this often, while others are not, has failed. */
const MOST_THROTTLES = 3;
/** For an answer that names no wait. It doubles each time. */
const FIRST_WAIT = 30 * SECOND;
const LONGEST_OWN_PAUSE = 5 * MINUTE;

/** Waiting does not mend these. */
const STOPS: Partial<Record<Failure["kind"], string>> = {
  unauthorized: "the application rejected WARM_TOKEN",
  not_found: "every project that was tried got a 404, so WARM_URL is probably wrong",
};

/** What one sender leaves for the next. */
export const pauses = z.object({
  /** Projects that were asked to wait, and until when, in epoch milliseconds. */
  waits: z.array(z.tuple([z.string(), z.number()])).default([]),
  /** Warms that were throttled, by position, and how often. */
  throttles: z.array(z.tuple([z.number(), z.number()])).default([]),
  /** Pauses of the whole pass since the last success. */
  outages: z.number().default(0),
});
export type Pauses = z.infer<typeof pauses>;

export interface Attempt<Some extends Answer = Answer> {
  warm: Warm;
  answer: Some;
  sentAt: Date;
  answeredAt: Date;
  /** A probe is sent while in doubt. A control is a probe that repeats the last success, and has no outcome. */
  role: "warm" | "probe" | "control";
}

export interface Blame {
  /** Failures whose fault is not known yet. */
  unexplained: Attempt<Failure>[];
  /** Failures since the last success, of variants that did not fail last time. */
  failuresInARow: number;
  lastSuccess: Warm | undefined;
  /** Projects that have had a success, and how many failures each of the others has had. */
  working: Set<string>;
  strikes: Map<string, number>;
  /** Projects that are sent no more, and the outcome of their remaining warms. */
  givenUp: Map<string, Outcome>;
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

export function startBlame({ waits, throttles, outages }: Pauses): Blame {
  return {
    unexplained: [],
    failuresInARow: 0,
    lastSuccess: undefined,
    working: new Set(),
    strikes: new Map(),
    givenUp: new Map(),
    waits: new Map(waits),
    throttles: new Map(throttles),
    outages,
  };
}

/** The projects that must still wait, and until when. */
export function waitsOf({ waits }: Blame, now: number): Pauses["waits"] {
  return [...waits].filter(([, until]) => until > now);
}

export function pausesOf(blame: Blame, now: number): Pauses {
  return { waits: waitsOf(blame, now), throttles: [...blame.throttles], outages: blame.outages };
}

/** A variant that failed last time too says nothing about its project, or about the application. */
function isNews({ warm }: Attempt): boolean {
  return warm.record !== "failed";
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

/** By preference a warm that last succeeded. Otherwise any, and not the next in line: the busiest may all be failing. */
export function chooseProbe({ outages }: Blame, candidates: Warm[], pass: string): Warm | undefined {
  const preference = { succeeded: 0, none: 1, failed: 2 };
  // The fraction only breaks ties, in an order that differs from pass to pass.
  const ranked = candidates.map((warm) => ({
    warm,
    rank: preference[warm.record] + stableFraction(`${pass} ${outages} ${warm.project_id}`),
  }));
  return ranked.sort((a, b) => a.rank - b.rank)[0]?.warm;
}

/**
 * For when no project is left to try: sending the last success again shows whether the application still works. That
 * costs a request, so it is done only when several failures are unexplained.
 */
export function chooseControl(blame: Blame): Warm | undefined {
  return blame.unexplained.length >= SEVERAL_FAILURES ? blame.lastSuccess : undefined;
}

export function noteAttempt(blame: Blame, attempt: Attempt): Ruling {
  const { answer } = attempt;
  if (isFailure(answer)) return noteFailure(blame, { ...attempt, answer });
  const ruling = noteSuccess(blame, attempt);
  if (attempt.role !== "control") ruling.ended.push(succeeded({ ...attempt, answer }));
  return ruling;
}

function noteFailure(blame: Blame, attempt: Attempt<Failure>): Ruling {
  const { warm, answer, answeredAt, role } = attempt;
  if (isThrottle(answer)) {
    const waitMs = answer.waitMs ?? FIRST_WAIT * 2 ** (blame.throttles.get(warm.position) ?? 0);
    blame.waits.set(warm.project_id, Math.max(answeredAt.getTime() + waitMs, blame.waits.get(warm.project_id) ?? 0));
  }
  blame.unexplained.push(attempt);
  if (isNews(attempt)) blame.failuresInARow++;
  const probes = blame.unexplained.filter((failure) => failure.role === "probe").length;
  const isOutage = role === "control" || probes >= (reasonToStop(blame) ? PROBES.toStop : PROBES.toPause);
  return isOutage ? blameOutage(blame) : { ended: [], again: [] };
}

/** The application works, so the failures that came before are their variants' own. */
function noteSuccess(blame: Blame, { warm, sentAt }: Attempt): Ruling {
  blame.lastSuccess = warm;
  blame.working.add(warm.project_id);
  blame.outages = 0;
  blame.failuresInARow = 0;
  // A warm that was already on its way says nothing about a failure: an outage may have begun in between.
  const { earlier = [], later = [] } = Object.groupBy(blame.unexplained, (failure) =>
    failure.answeredAt <= sentAt ? "earlier" : "later",
  );
  blame.unexplained = later;
  return endFailures(blame, earlier, true);
}

function succeeded(attempt: Attempt<Exclude<Answer, Failure>>): EndedWarm {
  const { kind, expires } = attempt.answer;
  // Only a result that has just been computed shows a whole life.
  const lasts = kind === "warmed" && expires && expires.getTime() - attempt.answeredAt.getTime();
  const life_seconds = typeof lasts === "number" ? Math.ceil(lasts / SECOND) : undefined;
  return { ...timesOf(attempt), outcome: kind, failures: 0, expires, life_seconds };
}

/** For when no project is left to try, and no success can be repeated. */
export function concludeWithoutProbe(blame: Blame): Ruling {
  const isFleetWide = isInDoubt(blame) && !blame.working.size && failingProjects(blame).length >= LEAST_FLEET;
  return isFleetWide ? blameOutage(blame) : concludeAtEnd(blame);
}

/** For when the sender must stop. The failures stand, but they are held against their variants only if others work. */
export function concludeAtEnd(blame: Blame): Ruling {
  const isOwn = blame.working.size > 0 && !isInDoubt(blame);
  blame.failuresInARow = 0;
  return endFailures(blame, blame.unexplained.splice(0), isOwn);
}

function timesOf({ warm, sentAt, answeredAt }: Attempt): Pick<EndedWarm, "position" | "sent_at" | "ms"> {
  return { position: warm.position, sent_at: sentAt, ms: answeredAt.getTime() - sentAt.getTime() };
}

/** Gives each failure its outcome. One that `isOwn` counts toward its variant's back-off. */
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
    const outcome = answer.kind === "not_found" ? "project_gone" : "failed";
    ruling.ended.push({ ...timesOf(attempt), outcome, failures: warm.failures + Number(isOwn) });

    if (blame.working.has(warm.project_id) || !isNews(attempt)) continue;
    const strikes = (blame.strikes.get(warm.project_id) ?? 0) + 1;
    blame.strikes.set(warm.project_id, strikes);
    if (strikes >= SEVERAL_FAILURES) blame.givenUp.set(warm.project_id, outcome);
  }
  return ruling;
}

function reasonToStop({ unexplained }: Blame): string | undefined {
  const [kind, ...others] = new Set(unexplained.map(({ answer }) => answer.kind));
  return kind && !others.length ? STOPS[kind] : undefined;
}

function blameOutage(blame: Blame): Ruling {
  const stop = reasonToStop(blame);
  const failures = blame.unexplained.splice(0);
  const { answer: failure } = failures.at(-1) as Attempt<Failure>;
  const waitMs = failure.waitMs ?? Math.min(FIRST_WAIT * 2 ** blame.outages, LONGEST_OWN_PAUSE);
  blame.outages++;
  blame.lastSuccess = undefined;
  blame.working.clear();
  const again = failures.filter(({ role }) => role !== "control").map(({ warm }) => warm);
  return { ended: [], again, outage: { failure, waitMs, stop } };
}
