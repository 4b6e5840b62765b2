// The projects of a pass that get no warm: for a while, because they must wait, or for the rest of it. attribution.ts decides which.

import type { Pauses } from "./passes.ts";
import type { EndedWarm } from "./warms.ts";

/** This many of one project's failures in a row open its breaker. */
export const FAILURES_TO_BREAK = 4;

/** What a warm that fails is counted as, and why. */
export type Cause = Required<Pick<EndedWarm, "outcome" | "problem">>;

export interface Holds {
  /** Until when each project must wait, in epoch milliseconds. */
  waits: Map<string, number>;
  /** Each project's own failures since its last success, and the cause of the latest. A success closes the breaker. */
  breakers: Map<string, { failures: number; cause: Cause }>;
  /** Projects that get no further warm in this pass, whatever follows, and why. */
  givenUp: Map<string, string>;
}

export function startHolds({ waits, given_up }: Pauses): Holds {
  return { waits: new Map(waits), breakers: new Map(), givenUp: new Map(given_up) };
}

export function holdUntil({ waits }: Holds, project: string, until: number): void {
  waits.set(project, Math.max(until, waits.get(project) ?? 0));
}

/** A new request gives its project a fresh start. A Retry-After still applies. */
export function forgetFailures({ breakers, givenUp }: Holds, project: string): void {
  breakers.delete(project);
  givenUp.delete(project);
}

export function countFailure({ breakers }: Holds, project: string, cause: Cause): void {
  breakers.set(project, { failures: (breakers.get(project)?.failures ?? 0) + 1, cause });
}

/** The projects that must wait for their next warm, and until when. */
export function waitingProjects({ waits, givenUp }: Holds, now: number): [project: string, until: number][] {
  return [...waits].filter(([project, until]) => until > now && !givenUp.has(project));
}

/** If a project is given up or its breaker is open, how its remaining warms end without being sent. */
export function causeUnsent({ givenUp, breakers }: Holds, project: string): Cause | undefined {
  const problem = givenUp.get(project);
  if (problem) return { outcome: "failed", problem };
  const breaker = breakers.get(project);
  return breaker && breaker.failures >= FAILURES_TO_BREAK ? breaker.cause : undefined;
}
