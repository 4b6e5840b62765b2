// The one value that `savings` and the report both show. Each half is read and judged by itself, and fails alone.

import type { Advice } from "../presentation/advice.ts";
import { mostPressing } from "../presentation/advice.ts";
import type { ScanFindings, ScanQuestion } from "./scans/findings.ts";
import { findForScans } from "./scans/findings.ts";
import { judgeScans } from "./scans/judge-scans.ts";
import type { Subject } from "./subject.ts";
import type { Verdict } from "./verdict.ts";
import type { WarmingFindings, WarmingQuestion } from "./warming/findings.ts";
import { findForWarming } from "./warming/findings.ts";
import { judgeWarming } from "./warming/judge-warming.ts";
import { isMisfit } from "./warming/sentences.ts";

export type Half = "scans" | "warming";

export interface Assessment {
  subject: Subject;
  now: Date;
  scans: ScanFindings & { verdict: Verdict };
  warming: WarmingFindings & { verdict: Verdict };
  /** Scans go first, since they cost money, unless there is nothing to say of them, or the log does not fit its cache. */
  order: [Half, Half];
  /** The change most worth making. */
  change: Advice;
  hasFailed: boolean;
}

export async function assess(subject: Subject, question: ScanQuestion & WarmingQuestion): Promise<Assessment> {
  const now = subject.host.now();
  const scans = await findForScans(subject, question, now);
  const warming = await findForWarming(subject, question, now);
  const verdicts = { scans: judgeScans(scans, subject, now), warming: judgeWarming(warming, subject) };

  const hasMisfit = warming.replayed !== undefined && isMisfit(warming.replayed.savings);
  const warmingLeads = hasMisfit || (subject.has.log && !verdicts.scans.figures.length);
  const order: [Half, Half] = warmingLeads ? ["warming", "scans"] : ["scans", "warming"];
  const [first, second] = [verdicts[order[0]], verdicts[order[1]]];
  // A half that has no data only asks for some, which is no reason to pass over what the other half found.
  const onlyAsks = !second.figures.length && second.advice.kind === "learn";
  return {
    subject,
    now,
    scans: { ...scans, verdict: verdicts.scans },
    warming: { ...warming, verdict: verdicts.warming },
    order,
    change: onlyAsks ? first.advice : mostPressing(first.advice, second.advice),
    hasFailed: Boolean(scans.unjudged?.isFailure || warming.unjudged?.isFailure),
  };
}
