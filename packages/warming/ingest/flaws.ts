// Requests that are tagged for us, but cannot be used. They are counted, so that no tenant goes without warms in silence.

import * as z from "zod";
import { counted } from "../../presentation/words.ts";

const CAUSES = {
  not_json: "the comment is not valid JSON. It may be cut short, or hold NaN or bytes that are not UTF-8",
  no_project: "no project is named",
  bad_project: "the project's id has over 128 characters, a NUL, U+FDD0 or half of a surrogate pair",
  too_long: "the query is over 256 KiB",
};
export type Flaw = keyof typeof CAUSES;
export const FLAWS = Object.keys(CAUSES) as Flaw[];

/** How many requests had each flaw. */
export const flawCounts = z.partialRecord(z.enum(FLAWS), z.number());
export type FlawCounts = z.infer<typeof flawCounts>;

export function addFlaws(all: FlawCounts[]): FlawCounts {
  const totals = FLAWS.map((flaw) => [flaw, all.reduce((sum, counts) => sum + (counts[flaw] ?? 0), 0)]);
  return Object.fromEntries(totals.filter(([, total]) => total));
}

/** For two reads of one slice. As with demand, a log that has lost rows takes nothing away. */
export function mergeFlaws(stored: FlawCounts, read: FlawCounts): FlawCounts {
  const larger = FLAWS.map((flaw) => [flaw, Math.max(stored[flaw] ?? 0, read[flaw] ?? 0)]);
  return Object.fromEntries(larger.filter(([, count]) => count));
}

export function describeFlaws(counts: FlawCounts): string[] {
  return FLAWS.filter((flaw) => counts[flaw]).map(
    (flaw) => `${counted(counts[flaw] ?? 0, "logged request")} cannot be warmed: ${CAUSES[flaw]}.`,
  );
}
