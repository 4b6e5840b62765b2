// What one half of an assessment, on scans or on warming, comes to.

import type { Advice } from "../runtime/advice.ts";
import { isAccessDenied, isMissingTable } from "../runtime/clickhouse.ts";
import { messageOf } from "../runtime/errors.ts";

/** How many days of a stage's own runs and passes are shown. */
export const PAST_DAYS = 30;

export interface Figure {
  label: string;
  value: string;
  /** What the value counts, or is a share of. */
  detail: string;
  /** What makes the value less sure than it looks. These are shown beside it. */
  caveats?: string[];
}

export interface Verdict {
  /** The answer in sentences, and the same as figures. */
  sentences: string[];
  leading: Figure[];
  /** What the other figures stand on. */
  basis: string;
  figures: Figure[];
  advice: Advice;
  /** A second change that is also worth making. */
  also?: Advice;
  /** What to call the settings that were judged. */
  label: string;
}

/** Why a half has no figures. */
export interface Unjudged {
  reason: string;
  advice: Advice;
  /** A read failed that should have worked, so the command fails too. */
  isFailure?: boolean;
}

/** Someone who uses only one half need not have the other's table, or be allowed to read it while that half is off. */
export function unjudgedBy(error: unknown, half: "Scans" | "Warming", isOn: boolean): Unjudged {
  const source = half === "Scans" ? "the events" : "the query log";
  return {
    reason: `${half} could not be judged. ${messageOf(error)}`,
    advice: { kind: "learn", text: `Mend the read of ${source}. ${messageOf(error)}` },
    isFailure: !isMissingTable(error) && (isOn || !isAccessDenied(error)),
  };
}
