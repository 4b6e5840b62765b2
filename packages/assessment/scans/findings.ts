// All that is read to judge scans.

import type { Advice } from "../../presentation/advice.ts";
import { when } from "../../presentation/words.ts";
import { rulesToWeigh } from "../../suggestions/evidence/advice.ts";
import type { Backtest } from "../../suggestions/evidence/backtest.ts";
import { backtest } from "../../suggestions/evidence/backtest.ts";
import type { BatchUse } from "../../suggestions/evidence/batches.ts";
import { readBatchUse } from "../../suggestions/evidence/batches.ts";
import type { RunsOfDay } from "../../suggestions/evidence/daily-runs.ts";
import { readDailyRuns } from "../../suggestions/evidence/daily-runs.ts";
import type { SampledRoot } from "../../suggestions/evidence/fleet.ts";
import { countEvents, sampleRoots } from "../../suggestions/evidence/fleet.ts";
import type { History } from "../../suggestions/evidence/history.ts";
import { NO_HISTORY } from "../../suggestions/evidence/history.ts";
import type { ScanSavings } from "../../suggestions/evidence/savings.ts";
import { measureScanSavings } from "../../suggestions/evidence/savings.ts";
import { judgeBacklog } from "../../suggestions/planning/backlog.ts";
import { connectEventsTable, endOfEvents } from "../../suggestions/projects/events-table.ts";
import { addApprovedRoots } from "../../suggestions/projects/upsert.ts";
import type { Subject } from "../subject.ts";
import type { Unjudged } from "../verdict.ts";
import { startOfPastDays, unjudgedBy } from "../verdict.ts";

export interface ScanQuestion {
  /** What a scan costs, if the user has said. */
  costUsd?: number;
  /** The past scans on which rules for skipping are to be tried. */
  history?: History;
  progress(text: string): void;
}

/** What the events show. Either `savings` or `unjudged` is there. */
interface OfEvents {
  savings?: ScanSavings;
  unjudged?: Unjudged;
  projects: SampledRoot[];
  backtest?: Backtest;
}

export interface ScanFindings extends OfEvents {
  days: RunsOfDay[];
  batches: BatchUse;
  /** If a stage's ticks do not keep up. */
  shortfall?: Advice;
  costUsd?: number;
}

const GIVE_EVENTS: Advice = {
  kind: "learn",
  text: "Give it your events: a file with --events, or a table with CLICKHOUSE_URL and EVENTS_TABLE.",
};

/** `end` is as `endOfEvents` gives it. */
function withoutRecentEvents({ has }: Subject, end: Date | null): Unjudged {
  if (!has.events) return { reason: "To see what scans would save, add --events FILE.", advice: GIVE_EVENTS };
  if (!end) return { reason: "There is no recent event, so scans are not judged.", advice: GIVE_EVENTS };
  return {
    reason: `There is no recent event, so scans are not judged. The last is from ${when(end)}; to judge the projects as of then, add --now ${end.toISOString()}.`,
    advice: {
      kind: "learn",
      text: "Judge the projects as of their last event.",
      rerunWith: ["--now", end.toISOString()],
    },
  };
}

async function readEvents(
  subject: Subject,
  { history = NO_HISTORY, costUsd }: ScanQuestion,
  now: Date,
): Promise<OfEvents> {
  const { host, db, settings, before, kind, has } = subject;
  const table = connectEventsTable(host.env);
  const tried = await backtest(table, history, rulesToWeigh(settings), settings.activity_window_days);
  const end = await endOfEvents(table, now);
  if (end !== undefined) return { backtest: tried, projects: [], unjudged: withoutRecentEvents(subject, end) };

  const events = await countEvents(table, [settings.activity_window_days, before.activity_window_days], now);
  if (kind === "server" && !has.projects) await addApprovedRoots(db, [...events.ofId.keys()]);
  return {
    backtest: tried,
    savings: await measureScanSavings(db, table, settings, { now, before, costUsd, events }),
    projects: await sampleRoots(db, events, settings, now),
  };
}

export async function findForScans(subject: Subject, question: ScanQuestion, now: Date): Promise<ScanFindings> {
  const { db, settings, kind } = subject;
  const since = startOfPastDays(now);
  question.progress("Counting the fleet's events");
  const ofEvents = await readEvents(subject, question, now).catch(
    (error): OfEvents => ({ projects: [], unjudged: unjudgedBy(error, "Scans", settings.enabled) }),
  );
  return {
    ...ofEvents,
    days: await readDailyRuns(db, since, now),
    batches: await readBatchUse(db, since),
    shortfall: kind === "stage" ? (await judgeBacklog(db, settings, now)).advice : undefined,
    costUsd: question.costUsd,
  };
}
