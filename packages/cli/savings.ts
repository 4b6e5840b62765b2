// An assessment as `savings` prints it.

import type { Assessment } from "../assessment/assess.ts";
import { describeLargeProjects, describeMachines, describeUnseenHits } from "../assessment/warming/sentences.ts";
import { counted, when } from "../presentation/words.ts";
import { aboutPolicies, aboutTtls, inChanceOrder, policiesTable, ttlsTable } from "../report/tables.ts";
import { describeOffer } from "../suggestions/evidence/describe-savings.ts";
import type { ScanSavings } from "../suggestions/evidence/savings.ts";
import { describeTtls } from "../warming/forecast/ttl/describe.ts";
import { payoffNote } from "../warming/payoff/payoff.ts";
import type { WarmingSavings } from "../warming/replay/savings.ts";
import type { Cli } from "./cli.ts";
import { nextStep } from "./command-line.ts";
import type { Block } from "./output.ts";
import { table } from "./output.ts";
import { describeFunnel } from "./selection.ts";

/** Why a half has no figures. */
function notesOf({ scans, warming }: Assessment): string[] {
  return [scans, warming].flatMap(({ unjudged }) => unjudged?.reason ?? []);
}

export function savingsJson(assessment: Assessment): object {
  const { replayed, ttls, recentPayoff, verdict, funnel } = assessment.warming;
  const warming = replayed &&
    ttls && {
      ...replayed.savings,
      assumes: describeTtls(ttls),
      payoff: recentPayoff.total,
      payoff_note: recentPayoff.total && payoffNote(recentPayoff),
      advice: verdict.advice,
    };
  return {
    scans: assessment.scans.savings ?? null,
    warming: warming ?? null,
    funnel: funnel ?? null,
    notes: notesOf(assessment),
  };
}

export function describeVerdicts(assessment: Assessment): Block {
  const sentences = assessment.order.flatMap((half) => assessment[half].verdict.sentences);
  return sentences.length > 0 && sentences;
}

function describeChanged({ newly_skipped, newly_scanned }: NonNullable<ScanSavings["changed"]>): string | undefined {
  if (!newly_skipped.length && !newly_scanned.length) return undefined;
  const some = (ids: string[]): string =>
    `${counted(ids.length, "project")}${ids.length ? ` (${ids.slice(0, 10).join(", ")}${ids.length > 10 ? ", …; --json has all" : ""})` : ""}`;
  return `With --set, ${some(newly_skipped)} would no longer be scanned, and ${some(newly_scanned)} would start to be.`;
}

function describeCurve(cli: Cli, savings: WarmingSavings, { warming, subject }: Assessment): Block[] {
  const { policies, from, to, requests } = savings;
  const { advice, label } = warming.verdict;
  const judged = inChanceOrder(policies).findIndex(({ in_force }) => in_force);
  const [head, rows] = policiesTable(savings);
  const step = nextStep(cli, advice, subject);
  return [
    table(
      head,
      rows.map(([name, ...cells], index) => [index === judged ? `${name} (${label})` : name, ...cells]),
    ),
    [
      `${aboutPolicies(savings)} Scored on ${counted(requests, "request")}, from ${when(from)} to ${when(to)}.`,
      describeMachines(savings) ?? [],
      describeLargeProjects(savings),
    ].flat(),
    step && [advice.text, `${step.purpose}: ${step.command}`],
  ];
}

export function describeSavings(cli: Cli, assessment: Assessment): Block[] {
  const { savings: scans } = assessment.scans;
  const { replayed, funnel } = assessment.warming;
  const warming = replayed?.savings;
  const [caveats, notes] = [[...(scans?.notes ?? []), ...(warming?.notes ?? [])], notesOf(assessment)];
  return [
    describeVerdicts(assessment),
    caveats.length > 0 && caveats,
    scans?.changed ? describeChanged(scans.changed) : undefined,
    ...(scans?.projects ? scans.offers.map((offer) => describeOffer(offer, scans.bill.after)) : []),
    ...(warming?.cache.life_seconds && !funnel ? describeCurve(cli, warming, assessment) : []),
    ...(warming && !funnel ? [table(...ttlsTable(warming.lives)), aboutTtls(warming.lives)] : []),
    warming && describeUnseenHits(warming),
    notes.length > 0 && notes,
    ...(funnel ? describeFunnel(funnel) : []),
  ];
}
