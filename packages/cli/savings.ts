// The savings, as the commands gather and print them.

import { originOf, warmingLabel } from "../report/labels.ts";
import { ABOUT_POLICIES, aboutLives, inChanceOrder, livesTable, policiesTable } from "../report/tables.ts";
import { isMissingTable } from "../runtime/clickhouse.ts";
import { messageOf } from "../runtime/errors.ts";
import type { Advice } from "../runtime/verdict.ts";
import { counted, when } from "../runtime/words.ts";
import type { ScanQuestion, ScanSavings } from "../suggestions/evidence/savings.ts";
import { describeOffer, describeScanSavings, measureScanSavings } from "../suggestions/evidence/savings.ts";
import { connectEventsTable } from "../suggestions/projects/events-table.ts";
import { connectQueryLog } from "../warming/demand/query-log.ts";
import { openReader } from "../warming/demand/reader.ts";
import { asUntagged } from "../warming/demand/untagged.ts";
import { adviseOnWarming } from "../warming/evidence/advice.ts";
import type { Funnel } from "../warming/evidence/funnel.ts";
import { type LogSavings, rehearseLog } from "../warming/evidence/log-savings.ts";
import type { Payoff } from "../warming/evidence/payoff.ts";
import { payoffNote, readPayoff } from "../warming/evidence/payoff.ts";
import {
  describeLargeProjects,
  describeMachines,
  describeQueryTexts,
  describeUnseenHits,
  describeWarmingSavings,
} from "../warming/evidence/sentences.ts";
import type { SavingsQuestion } from "../warming/evidence/setup.ts";
import { PAYOFF_DAYS } from "../warming/forecast/holdout.ts";
import { describeLives } from "../warming/lives/describe.ts";
import { nextStep } from "./command-line.ts";
import type { DataOptions } from "./data/options.ts";
import { hasFiles } from "./data/options.ts";
import type { OpenedSubject } from "./data/subject.ts";
import { isWhatIf, logOf } from "./data/subject.ts";
import type { Block } from "./output.ts";
import { progress, table } from "./output.ts";
import { describeFunnel } from "./selection.ts";

interface Warming extends LogSavings {
  /** `cache` in words, with every life that is used. */
  assumes: string;
  /** What the stage's passes earned, as `status` gives it, and that in words. Both are null if it has made none. */
  payoff: Payoff | null;
  payoff_note: string | null;
  advice: Advice;
}

export interface Savings {
  scans: ScanSavings | null;
  warming: Warming | null;
  /** Where the log's rows went, if there is nothing to warm. */
  funnel: Funnel | null;
  /** Why `scans` or `warming` is null. */
  notes: string[];
}

type Question = Pick<SavingsQuestion, "days" | "hits" | "onWarm"> & Pick<ScanQuestion, "costUsd">;

export async function gatherSavings(
  subject: OpenedSubject,
  options: DataOptions,
  question: Question,
): Promise<Savings> {
  const savings: Savings = { scans: null, warming: null, funnel: null, notes: [] };
  // One half failing does not hide the other.
  const attempt = (half: string, work: Promise<unknown>): Promise<unknown> =>
    work.catch((error) => {
      savings.notes.push(`${half} could not be judged. ${messageOf(error)}`);
      if (!isMissingTable(error)) process.exitCode = 1;
    });
  const log = logOf(subject, options);
  if (subject.source === "files" && hasFiles(options) && !options.events)
    savings.notes.push("To see what scans would save, add --events FILE.");
  else await attempt("Scans", addScans(savings, subject, question));
  if (log === "none") savings.notes.push("To see what warming would save, add --query-log FILE.");
  else await attempt("Warming", addWarming(savings, subject, options, question));
  return savings;
}

async function addScans(
  savings: Savings,
  { host, db, settings, before, source }: OpenedSubject,
  { costUsd }: Question,
): Promise<void> {
  progress("Counting the fleet's events");
  const discover = source === "server";
  savings.scans =
    (await measureScanSavings(db, connectEventsTable(host.env), settings, {
      now: host.now(),
      before,
      costUsd,
      discover,
    })) ?? null;
  if (!savings.scans) savings.notes.push("There is no recent event, so scans are not judged.");
}

async function addWarming(
  savings: Savings,
  subject: OpenedSubject,
  options: DataOptions,
  question: Question,
): Promise<void> {
  const { host, db, settings } = subject;
  const reader = asUntagged(await openReader(connectQueryLog(host.env), db, settings), options.untagged);
  const isExport = logOf(subject, options) === "export";
  const asked = { ...question, until: host.now(), isExport, isWhatIf: isWhatIf(subject), progress };
  const { savings: rehearsed, lives, coverage, funnel } = await rehearseLog(reader, db, settings, asked);
  savings.funnel = funnel;
  if (!rehearsed) return void savings.notes.push("The log has no request that counts, so warming is not judged.");
  const payoff = await readPayoff(db, PAYOFF_DAYS, host.now());
  savings.warming = {
    ...rehearsed,
    assumes: describeLives(lives),
    payoff: payoff.total,
    payoff_note: payoff.total && payoffNote(payoff, settings),
    advice: adviseOnWarming(rehearsed, coverage, settings, subject.source === "stage"),
  };
}

export function describeVerdict({ scans, warming }: Savings): Block {
  const [measured, unmeasured] = warming?.payoff?.measured ? [warming.payoff_note] : [null, warming?.payoff_note];
  const sentences = [
    scans && describeScanSavings(scans),
    measured,
    warming && describeWarmingSavings(warming),
    ...(warming ? describeQueryTexts(warming) : []),
    warming?.assumes,
    unmeasured,
  ].filter((sentence) => typeof sentence === "string");
  return sentences.length > 0 && sentences;
}

function describeChanged({ newly_skipped, newly_scanned }: NonNullable<ScanSavings["changed"]>): string | undefined {
  if (!newly_skipped.length && !newly_scanned.length) return undefined;
  const some = (ids: string[]): string =>
    `${counted(ids.length, "project")}${ids.length ? ` (${ids.slice(0, 10).join(", ")}${ids.length > 10 ? ", …; --json has all" : ""})` : ""}`;
  return `With --set, ${some(newly_skipped)} would no longer be scanned, and ${some(newly_scanned)} would start to be.`;
}

function describeCurve(warming: Warming, { source, settings }: OpenedSubject, { set }: DataOptions): Block[] {
  const { policies, from, to, requests, advice } = warming;
  const isStage = source === "stage";
  const label = warmingLabel(originOf(isStage, set), settings, "MIN_CHANCE");
  const judged = inChanceOrder(policies).findIndex(({ in_force }) => in_force);
  const [head, rows] = policiesTable(warming);
  const step = nextStep(advice, isStage, set);
  return [
    table(
      head,
      rows.map(([name, ...cells], index) => [index === judged ? `${name} (${label})` : name, ...cells]),
    ),
    [
      `${ABOUT_POLICIES} Scored on ${counted(requests, "request")}, from ${when(from)} to ${when(to)}.`,
      describeMachines(warming) ?? [],
      describeLargeProjects(warming),
    ].flat(),
    step && [advice.text, `${step.purpose}: ${step.command}`],
  ];
}

export function describeSavings(savings: Savings, subject: OpenedSubject, options: DataOptions): Block[] {
  const { scans, warming, funnel } = savings;
  const caveats = [...(scans?.notes ?? []), ...(warming?.notes ?? [])];
  return [
    describeVerdict(savings),
    caveats.length > 0 && caveats,
    scans?.changed ? describeChanged(scans.changed) : undefined,
    ...(scans?.projects ? scans.offers.map((offer) => describeOffer(offer, scans.bill.after)) : []),
    ...(warming?.cache.life_seconds && !funnel ? describeCurve(warming, subject, options) : []),
    ...(warming && !funnel ? [table(...livesTable(warming.lives)), aboutLives(warming.lives)] : []),
    warming ? describeUnseenHits(warming) : undefined,
    savings.notes.length > 0 && savings.notes,
    ...(funnel ? describeFunnel(funnel) : []),
  ];
}
