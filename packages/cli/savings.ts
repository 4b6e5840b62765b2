// The savings, as the commands gather and print them.

import { ABOUT_LIVES, inChanceOrder, livesTable, policyName } from "../report/tables.ts";
import { isMissingTable } from "../runtime/clickhouse.ts";
import { messageOf } from "../runtime/errors.ts";
import { HOUR } from "../runtime/time.ts";
import { type Advice, setCommand } from "../runtime/verdict.ts";
import { counted, duration, percent, when } from "../runtime/words.ts";
import type { ScanQuestion, ScanSavings } from "../suggestions/evidence/savings.ts";
import { describeOffer, describeScanSavings, measureScanSavings } from "../suggestions/evidence/savings.ts";
import { connectEventsTable } from "../suggestions/projects/events-table.ts";
import { connectQueryLog } from "../warming/demand/query-log.ts";
import { openReader } from "../warming/demand/reader.ts";
import { asUntagged } from "../warming/demand/untagged.ts";
import { adviseOnWarming } from "../warming/evidence/advice.ts";
import type { Funnel } from "../warming/evidence/funnel.ts";
import { rehearseLog, type WithDates } from "../warming/evidence/log-savings.ts";
import type { Payoff } from "../warming/evidence/payoff.ts";
import { payoffNote, readPayoff } from "../warming/evidence/payoff.ts";
import {
  describeDates,
  describeLargeProjects,
  describeMachines,
  describeWarmingSavings,
} from "../warming/evidence/sentences.ts";
import type { SavingsQuestion } from "../warming/evidence/setup.ts";
import { PAYOFF_DAYS } from "../warming/forecast/holdout.ts";
import { describeLives } from "../warming/lives/describe.ts";
import type { DataOptions } from "./data/options.ts";
import { hasFiles } from "./data/options.ts";
import type { OpenedSubject } from "./data/subject.ts";
import { isWhatIf, logOf } from "./data/subject.ts";
import type { Block } from "./output.ts";
import { progress, table } from "./output.ts";
import { describeFunnel } from "./selection.ts";

interface Warming extends WithDates {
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
  /** Why a half is null. */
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
    advice: adviseOnWarming(rehearsed, coverage, settings),
  };
}

export function describeVerdict({ scans, warming }: Savings): Block {
  const [measured, unmeasured] = warming?.payoff?.measured ? [warming.payoff_note] : [null, warming?.payoff_note];
  const sentences = [
    scans && describeScanSavings(scans),
    measured,
    warming && describeWarmingSavings(warming),
    ...(warming ? describeDates(warming) : []),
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

function describeCurve(warming: Warming, isStage: boolean): Block[] {
  const { policies, from, to, requests, advice } = warming;
  return [
    table(
      [
        "policy",
        "people's waiting spared",
        "",
        "query time spared",
        "warms' time",
        "times users' own",
        "warms",
        "read",
      ],
      inChanceOrder(policies).map((row) => [
        policyName(row),
        percent(row.page_waiting_saved),
        "█".repeat(Math.max(Math.round(row.page_waiting_saved * 10), 0)),
        percent(row.waiting_saved),
        duration(row.warm_hours * HOUR),
        row.cost.toFixed(1),
        row.warms,
        row.warms ? percent(row.read) : null,
      ]),
    ),
    [
      `Scored on ${counted(requests, "request")}, from ${when(from)} to ${when(to)}.`,
      describeMachines(warming) ?? [],
      describeLargeProjects(warming),
    ].flat(),
    advice.set && [advice.text, `${isStage ? "To do so" : "On a stage"}: ${setCommand(advice.set)}`],
  ];
}

export function describeSavings(savings: Savings, isStage: boolean): Block[] {
  const { scans, warming, funnel } = savings;
  const notes = [...savings.notes, ...(scans?.notes ?? []), ...(warming?.notes ?? [])];
  return [
    describeVerdict(savings),
    scans?.changed ? describeChanged(scans.changed) : undefined,
    ...(scans?.projects ? scans.offers.map((offer) => describeOffer(offer, scans.bill.after)) : []),
    ...(warming?.cache.life_seconds && !funnel ? describeCurve(warming, isStage) : []),
    ...(warming && !funnel ? [table(...livesTable(warming.lives)), ABOUT_LIVES] : []),
    notes.length > 0 && notes,
    ...(funnel ? describeFunnel(funnel) : []),
  ];
}
