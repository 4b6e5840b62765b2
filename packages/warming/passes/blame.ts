// Whose fault a failure is. It is its variant's, unless several of a project's variants fail in one way and none
// succeeds; and it is the fleet's only when several projects show it. These are pure functions.
import * as z from "zod";
import { DAY, HOUR, MINUTE, plus, SECOND } from "../../runtime/time.ts";
import type { Answer } from "../application/answer.ts";
import type { Outcome } from "./passes.ts";

const SEVERAL_VARIANTS = 4;
const SEVERAL_PROJECTS = 5;
/** Once a pass has had successes, it takes this many projects in a row to show that the token has been revoked. */
const MANY_PROJECTS = 20;
const DEFAULT_WAIT = 30 * SECOND;
/** Past this a paused pass tries again, in case the refusals were only those projects' own. */
const LONGEST_PAUSE = 5 * MINUTE;

/** How a project has fared in this pass: whether any warm succeeded, and its latest failures of one kind in a row. */
export const fortunes = z.object({ succeeded: z.boolean(), kind: z.string().nullable(), streak: z.number() });
export type Fortunes = z.infer<typeof fortunes>;
export const NO_FORTUNES: Fortunes = { succeeded: false, kind: null, streak: 0 };

export interface Attempt {
  warm: { variant_id: string; tries: number; failures: number };
  answer: Answer | { kind: "withheld" };
  sentAt: Date;
  ms: number;
}

export interface Circumstances {
  fortunes: Fortunes;
  rate_limited: boolean;
  pass_works: boolean;
  fresh_seconds: number;
}

function isThrottle(kind: string | null): boolean {
  return kind === "rate_limited" || kind === "unavailable";
}

function fortunesAfter(before: Fortunes, attempts: Attempt[]): Fortunes {
  return attempts.reduce((now, { answer }) => {
    if (answer.kind === "withheld") return now;
    if (!("problem" in answer)) return { succeeded: true, kind: null, streak: 0 };
    return { succeeded: now.succeeded, kind: answer.kind, streak: now.kind === answer.kind ? now.streak + 1 : 1 };
  }, before);
}

/** Whether to send a project no more for now: it should `wait`, or the rest of its warms would `fail` too. */
export function haltOf(claim: Circumstances, attempts: Attempt[]): "wait" | "fail" | undefined {
  const { succeeded, kind, streak } = fortunesAfter(claim.fortunes, attempts);
  if (!attempts.some(({ answer }) => answer.kind === kind)) return undefined;
  if (isThrottle(kind))
    return streak >= SEVERAL_VARIANTS || (claim.rate_limited && kind === "rate_limited") ? "wait" : undefined;
  return streak >= SEVERAL_VARIANTS && !succeeded ? "fail" : undefined;
}

interface Result {
  variant_id: string;
  /** Null for a warm that is to be tried again. */
  outcome: Outcome | null;
  tries: number;
  sent_at: Date;
  ms: number;
  failures: number;
  backed_off_until?: Date;
  fresh_until?: Date;
}

function resultOf({ warm, answer, sentAt, ms }: Attempt, claim: Circumstances, projectWorks: boolean): Result {
  const result = { variant_id: warm.variant_id, tries: warm.tries + 1, sent_at: sentAt, ms, failures: warm.failures };
  const expiry = plus(sentAt, ms + claim.fresh_seconds * SECOND);
  // A withheld warm is taken to have been made, or the next pass would make it and hide what that cost.
  if (answer.kind === "withheld") return { ...result, outcome: "withheld", fresh_until: expiry };
  if (!("problem" in answer))
    return {
      ...result,
      outcome: answer.kind,
      failures: 0,
      fresh_until: answer.expires ?? (answer.kind === "warmed" ? expiry : undefined),
    };
  if (answer.kind === "rate_limited" || (answer.kind === "unavailable" && !(projectWorks && warm.tries)))
    return { ...result, outcome: null };

  // A wrong token or URL, or an outage, must not leave every variant waiting once it is mended.
  const isOwn = answer.kind === "failed" || projectWorks;
  // The next pass tries again after one failure. From the second on, the wait is 2 hours, doubling to a day.
  const wait = isOwn && warm.failures ? Math.min(2 ** warm.failures * HOUR, DAY) - 30 * MINUTE : 0;
  return {
    ...result,
    outcome: answer.kind === "not_found" ? "project_gone" : "failed",
    failures: warm.failures + 1,
    backed_off_until: plus(sentAt, wait),
  };
}

export interface ClaimVerdict {
  results: Result[];
  fortunes: Fortunes;
  /** The outcome of the project's other warms, if they are not to be tried. */
  rest: Outcome | undefined;
  /** How long the project waits: at once if it is `halted`, or else when only throttled warms are left. */
  waitMs: number;
  halted: boolean;
  /** The wait that the application asked for. */
  askedMs: number;
  spentMs: number;
  throttled: number;
  problem: string | undefined;
  /** The refusal that the claim ended on, if it is one that a whole fleet can meet. */
  suspicion: "unauthorized" | "rate_limited" | "unavailable" | undefined;
}

export function judgeClaim(claim: Circumstances, attempts: Attempt[]): ClaimVerdict {
  const after = fortunesAfter(claim.fortunes, attempts);
  const halt = haltOf(claim, attempts);
  const answers = attempts.map(({ answer }) => answer);
  const throttles = answers.filter((answer) => "waitMs" in answer);
  const askedMs = Math.max(0, ...throttles.map(({ waitMs }) => waitMs ?? DEFAULT_WAIT));
  // The wait doubles while the refusals go on, so a project that is always refused is seldom asked.
  const doublings = Math.floor(Math.max(after.streak - SEVERAL_VARIANTS, 0) / 2);
  const last = answers.findLast((answer) => "problem" in answer);
  // Variants that have failed before go last, so a run of them at the end of a sound pass shows nothing.
  const isNews = !claim.pass_works || attempts.some(({ warm }) => !warm.failures);
  const kind = last?.kind === after.kind && isNews ? last.kind : undefined;
  return {
    results: attempts.map((attempt) => resultOf(attempt, claim, after.succeeded)),
    fortunes: after,
    rest: halt === "fail" ? (after.kind === "not_found" ? "project_gone" : "failed") : undefined,
    waitMs: askedMs && Math.max(askedMs, Math.min(doublings && DEFAULT_WAIT * 2 ** doublings, 15 * MINUTE)),
    halted: halt === "wait",
    askedMs,
    spentMs: attempts.reduce((sum, { ms }) => sum + ms, 0),
    throttled: throttles.length,
    problem: last?.problem,
    suspicion: kind === "unauthorized" || kind === "rate_limited" || kind === "unavailable" ? kind : undefined,
  };
}

/** What a claim's end means for the whole pass. `suspects` is how many projects in a row have ended that way. */
export function judgeFleet(
  claim: Circumstances,
  { suspicion, askedMs }: ClaimVerdict,
  { suspects, projects, pass_works }: { suspects: number; projects: number; pass_works: boolean },
): "token_rejected" | { pauseMs: number } | undefined {
  if (suspicion === "unauthorized") {
    const needed = pass_works ? MANY_PROJECTS : Math.min(Math.max(projects, 3), SEVERAL_PROJECTS);
    return suspects >= needed ? "token_rejected" : undefined;
  }
  const isKnown = claim.rate_limited && suspicion === "rate_limited";
  return suspicion && (isKnown || suspects >= SEVERAL_PROJECTS)
    ? { pauseMs: Math.min(askedMs, LONGEST_PAUSE) }
    : undefined;
}
