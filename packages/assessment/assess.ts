// The one value that `savings` and the report both show. Warming and scans are read apart, so that one can fail alone.

import type { Outline, Section, Topic } from "./outline.ts";
import { those } from "./outline.ts";
import type { ScanFindings, ScanQuestion } from "./scans/findings.ts";
import { findForScans } from "./scans/findings.ts";
import { outlineScans } from "./scans/outline.ts";
import type { Subject } from "./subject.ts";
import type { WarmingFindings, WarmingQuestion } from "./warming/findings.ts";
import { findForWarming } from "./warming/findings.ts";
import { outlineWarming } from "./warming/outline.ts";

export interface Assessment {
  subject: Subject;
  now: Date;
  warming: WarmingFindings;
  scans: ScanFindings;
  outline: Outline;
  /** All that is failing, and the first measured and the first estimated topic of warming and of scans. */
  summary: Omit<Outline, "changes">;
  hasFailed: boolean;
}

export function assessmentOf(subject: Subject, now: Date, warming: WarmingFindings, scans: ScanFindings): Assessment {
  const halves = [outlineWarming(warming, subject), outlineScans(scans, subject, now)];
  const all = (section: Section): Topic[] => halves.flatMap((half) => half[section]);
  const firsts = (section: Section): Topic[] => those(...halves.map((half) => half[section][0]));
  return {
    subject,
    now,
    warming,
    scans,
    outline: {
      failing: all("failing"),
      measured: all("measured"),
      estimated: all("estimated"),
      changes: all("changes"),
    },
    summary: { failing: all("failing"), measured: firsts("measured"), estimated: firsts("estimated") },
    hasFailed: Boolean(scans.unestimated?.isFailure || warming.unestimated?.isFailure),
  };
}

export async function assess(subject: Subject, question: ScanQuestion & WarmingQuestion): Promise<Assessment> {
  const now = subject.host.now();
  const scans = await findForScans(subject, question, now);
  return assessmentOf(subject, now, await findForWarming(subject, question, now), scans);
}
