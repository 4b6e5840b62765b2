// An assessment as `savings` and `try` print it.

import type { Assessment } from "../assessment/assess.ts";
import { those } from "../assessment/outline.ts";
import type { WarmingFindings } from "../assessment/warming/findings.ts";
import { obstaclesIn } from "../assessment/warming/obstacles.ts";
import { freeGain } from "../assessment/warming/options.ts";
import type { Advice } from "../presentation/advice.ts";
import { describeTtls } from "../warming/forecast/ttl/describe.ts";
import { payoffNote } from "../warming/payoff/payoff.ts";
import { failingJson, headline } from "./outline.ts";
import type { Block } from "./output.ts";

function warmingJson({ replayed, failures, recentPayoff }: WarmingFindings): object | null {
  if (!replayed) return null;
  const { savings, ttls } = replayed;
  const [broken] = [...failures, ...obstaclesIn(savings)];
  const fix: Advice | undefined = broken && { kind: "fix", text: [broken.finding, ...(broken.notes ?? [])].join(" ") };
  return {
    ...savings,
    assumes: describeTtls(ttls),
    payoff: recentPayoff.total,
    payoff_note: recentPayoff.total && payoffNote(recentPayoff),
    advice: fix ?? freeGain(savings) ?? null,
  };
}

export function savingsJson({ outline, scans, warming }: Assessment): object {
  return {
    failing: failingJson(outline.failing),
    scans: scans.savings ?? null,
    warming: warmingJson(warming),
    funnel: warming.funnel ?? null,
    notes: those(scans.unestimated?.reason, warming.unestimated?.reason),
  };
}

/** A line for each of the main findings, which says whether it was measured. */
export function describeSummary({ summary }: Assessment): Block {
  return Object.entries(summary).flatMap(([section, topics]) =>
    topics.map((topic) => headline({ ...topic, title: `${topic.title} (${section})` })),
  );
}
