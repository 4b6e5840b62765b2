// What one half of an assessment, on scans or on warming, comes to.

import type { Advice } from "../presentation/advice.ts";
import { isError } from "../runtime/clickhouse-errors.ts";
import { messageOf } from "../runtime/errors.ts";
import { DAY, floorTo, plus } from "../runtime/time.ts";

/** How many days of a stage's own runs and passes are shown. */
export const PAST_DAYS = 30;

/** Today is the last of them. */
export function startOfPastDays(now: Date): Date {
  return plus(floorTo(now, DAY), -(PAST_DAYS - 1) * DAY);
}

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
  const isMissingTable = isError(error, "UNKNOWN_TABLE", "CANNOT_EXTRACT_TABLE_STRUCTURE");
  const source = half === "Scans" ? "the events" : "the query log";
  return {
    reason: `${half} could not be judged. ${messageOf(error)}`,
    advice: { kind: "learn", text: `Fix the read of ${source}. ${messageOf(error)}` },
    isFailure: !isMissingTable && (isOn || !isError(error, "ACCESS_DENIED")),
  };
}
