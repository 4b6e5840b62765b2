// The savings, as the commands gather and print them.

import { inChanceOrder, policyName } from "../report/tables.ts";
import { isMissingTable } from "../runtime/clickhouse.ts";
import { messageOf } from "../runtime/errors.ts";
import { HOUR } from "../runtime/time.ts";
import { setCommand } from "../runtime/verdict.ts";
import { counted, duration, percent, when } from "../runtime/words.ts";
import type { ScanQuestion, ScanSavings } from "../suggestions/evidence/savings.ts";
import { describeScanSavings, measureScanSavings } from "../suggestions/evidence/savings.ts";
import { connectEventsTable } from "../suggestions/projects/events-table.ts";
import { connectQueryLog } from "../warming/demand/query-log.ts";
import { openReader } from "../warming/demand/reader.ts";
import type { Funnel } from "../warming/evidence/funnel.ts";
import { rehearseLog } from "../warming/evidence/log-savings.ts";
import type { SavingsQuestion, WarmingSavings } from "../warming/evidence/savings.ts";
import { describeWarmingSavings } from "../warming/evidence/savings.ts";
import type { DataOptions } from "./data/options.ts";
import { hasFiles } from "./data/options.ts";
import type { OpenedSubject } from "./data/subject.ts";
import { logOf } from "./data/subject.ts";
import type { Block } from "./output.ts";
import { progress, table } from "./output.ts";
import { describeFunnel } from "./selection.ts";

export interface Savings {
  scans: ScanSavings | null;
  warming: WarmingSavings | null;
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
  else await attempt("Warming", addWarming(savings, subject, log === "export", question));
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
  { host, db, settings }: OpenedSubject,
  isExport: boolean,
  question: Question,
): Promise<void> {
  const reader = await openReader(connectQueryLog(host.env), db, settings);
  const found = await rehearseLog(reader, settings, { ...question, until: host.now(), isExport, progress });
  [savings.warming, savings.funnel] = [found.savings, found.funnel];
  if (!savings.warming) savings.notes.push("The log has no request that counts, so warming is not judged.");
}

export function describeVerdict({ scans, warming }: Savings): Block {
  const sentences = [scans && describeScanSavings(scans), warming && describeWarmingSavings(warming)].filter(
    (sentence) => sentence !== null,
  );
  return sentences.length > 0 && sentences;
}

function describeChanged({ newly_skipped, newly_scanned }: NonNullable<ScanSavings["changed"]>): string {
  const some = (ids: string[]): string =>
    `${counted(ids.length, "project")}${ids.length ? ` (${ids.slice(0, 10).join(", ")}${ids.length > 10 ? ", …; --json has all" : ""})` : ""}`;
  return `With --set, ${some(newly_skipped)} would no longer be scanned, and ${some(newly_scanned)} would start to be.`;
}

function describeCurve({ policies, from, to, requests }: WarmingSavings, isStage: boolean): Block[] {
  const rows = inChanceOrder(policies);
  const other = rows.find(({ in_force, min_chance }) => min_chance && !in_force && min_chance <= 0.1)?.min_chance;
  return [
    table(
      ["policy", "waiting saved", "", "query time", "times users' own", "warms", "read"],
      rows.map((row) => [
        policyName(row),
        percent(row.waiting_saved),
        "█".repeat(Math.max(Math.round(row.waiting_saved * 20), 0)),
        duration(row.warm_hours * HOUR),
        row.cost.toFixed(1),
        row.warms,
        row.warms ? percent(row.read) : null,
      ]),
    ),
    [
      `Scored on ${counted(requests, "request")}, from ${when(from)} to ${when(to)}.`,
      `To choose another${isStage ? "" : " for a stage"}: ${setCommand({ WEB_ANALYTICS_WARMING_MIN_CHANCE: other ?? 0 })}`,
    ],
  ];
}

export function describeSavings(savings: Savings, isStage: boolean): Block[] {
  const { scans, warming, funnel } = savings;
  const notes = [...savings.notes, ...(scans?.notes ?? []), ...(warming?.notes ?? [])];
  return [
    describeVerdict(savings),
    scans?.changed ? describeChanged(scans.changed) : undefined,
    ...(warming && !funnel ? describeCurve(warming, isStage) : []),
    notes.length > 0 && notes,
    ...(funnel ? describeFunnel(funnel) : []),
  ];
}
