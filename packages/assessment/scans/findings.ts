// All that is read to assess scans.

import { when } from "../../presentation/words.ts";
import type { Backtest } from "../../suggestions/evidence/backtest.ts";
import { backtest, rulesAround } from "../../suggestions/evidence/backtest.ts";
import type { BatchUse } from "../../suggestions/evidence/batches.ts";
import { readBatchUse } from "../../suggestions/evidence/batches.ts";
import type { RunsOfDay } from "../../suggestions/evidence/daily-runs.ts";
import { readDailyRuns } from "../../suggestions/evidence/daily-runs.ts";
import type { SampledRoot } from "../../suggestions/evidence/fleet.ts";
import { countEvents, sampleRoots } from "../../suggestions/evidence/fleet.ts";
import type { History } from "../../suggestions/evidence/history.ts";
import type { ScanSavings } from "../../suggestions/evidence/savings.ts";
import { measureScanSavings } from "../../suggestions/evidence/savings.ts";
import type { JudgedBacklog } from "../../suggestions/planning/backlog.ts";
import { judgeBacklog } from "../../suggestions/planning/backlog.ts";
import { connectEventsTable, endOfEvents } from "../../suggestions/projects/events-table.ts";
import { addApprovedRoots } from "../../suggestions/projects/upsert.ts";
import { readScanFailures } from "../failures.ts";
import type { Topic } from "../outline.ts";
import { startOfPastDays } from "../past-days.ts";
import type { Subject } from "../subject.ts";
import type { Unestimated } from "../unestimated.ts";
import { unreadable } from "../unestimated.ts";

export interface ScanQuestion {
  /** What a scan costs, if the user has said. */
  costUsd?: number;
  /** The past scans on which rules for skipping are to be tried. */
  history?: History;
  progress(text: string): void;
}

/** What the events show. Either `savings` or `unestimated` is there. */
interface OfEvents {
  savings?: ScanSavings;
  unestimated?: Unestimated;
  projects: SampledRoot[];
  backtest?: Backtest;
}

export interface ScanFindings extends OfEvents {
  failures: Topic[];
  days: RunsOfDay[];
  batches: BatchUse;
  /** Only of a stage. */
  backlog?: JudgedBacklog;
}

/** `end` is as `endOfEvents` gives it. */
function withoutRecentEvents({ has }: Subject, end: Date | null): Unestimated {
  if (!has.events) return { reason: "No events were given. Add --events FILE." };
  if (!end) return { reason: "There is no recent event." };
  return {
    reason: `There is no recent event. The last is from ${when(end)}; to see the projects as they were then, add --now ${end.toISOString()}.`,
  };
}

async function readEvents(subject: Subject, { history, costUsd }: ScanQuestion, now: Date): Promise<OfEvents> {
  const { host, db, settings, before, kind, has } = subject;
  const table = connectEventsTable(host.env);
  const tried = history && (await backtest(table, history, rulesAround(settings), settings.activity_window_days));
  const end = await endOfEvents(table, now);
  if (end !== undefined) return { backtest: tried, projects: [], unestimated: withoutRecentEvents(subject, end) };

  const events = await countEvents(table, [settings.activity_window_days, before.activity_window_days], now);
  if (kind === "server" && !has.projects) await addApprovedRoots(db, [...events.ofId.keys()]);
  return {
    backtest: tried,
    savings: await measureScanSavings(db, table, settings, { now, before, costUsd, events }),
    projects: await sampleRoots(db, events, settings, now),
  };
}

export async function findForScans(subject: Subject, question: ScanQuestion, now: Date): Promise<ScanFindings> {
  const { host, db, settings, kind } = subject;
  const since = startOfPastDays(now);
  question.progress("Counting each project's events");
  const ofEvents = await readEvents(subject, question, now).catch(
    (error): OfEvents => ({ projects: [], unestimated: unreadable("The events", error, settings.enabled) }),
  );
  return {
    ...ofEvents,
    failures: kind === "stage" ? await readScanFailures(host) : [],
    days: await readDailyRuns(db, since, now),
    batches: await readBatchUse(db, since),
    backlog: kind === "stage" ? await judgeBacklog(db, settings, now) : undefined,
  };
}
