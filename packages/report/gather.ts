import { messageOf } from "../runtime/errors.ts";
import type { LeftOut } from "../runtime/left-out.ts";
import { DAY, epochSeconds, floorTo, plus } from "../runtime/time.ts";
import type { Verdict } from "../runtime/verdict.ts";
import type { Settings } from "../settings/settings.ts";
import type { LogSource, Source, Subject } from "../settings/subject.ts";
import { rulesToWeigh } from "../suggestions/evidence/advice.ts";
import { backtest } from "../suggestions/evidence/backtest.ts";
import { readBatchUse } from "../suggestions/evidence/batches.ts";
import { readDailyRuns } from "../suggestions/evidence/daily-runs.ts";
import type { History } from "../suggestions/evidence/history.ts";
import { measureScanSavings } from "../suggestions/evidence/savings.ts";
import { sampleTreatments, type TreatedProject } from "../suggestions/evidence/treatment.ts";
import { judgeScans, type ScanEvidence } from "../suggestions/evidence/verdict.ts";
import { judgeBacklog } from "../suggestions/planning/backlog.ts";
import { connectEventsTable, endOfEvents } from "../suggestions/projects/events-table.ts";
import { configuredProfile } from "../warming/application/configured.ts";
import { connectQueryLog } from "../warming/demand/query-log.ts";
import { openReader } from "../warming/demand/reader.ts";
import { asUntagged } from "../warming/demand/untagged.ts";
import { rehearseLog } from "../warming/evidence/log-savings.ts";
import { readMisses, readPayoff } from "../warming/evidence/payoff.ts";
import { DEFAULT_SAVINGS_DAYS } from "../warming/evidence/savings.ts";
import { judgeWarming, type WarmingEvidence } from "../warming/evidence/verdict.ts";
import { readLives } from "../warming/lives/lives.ts";
import { type Pass, readPasses } from "../warming/passes/totals.ts";
import { type Origin, originOf } from "./labels.ts";

export const REPORT_DAYS = 30;
export const MAX_PLOTTED = 2000;
export const WEEK_HOURS = 168;

export interface ReportQuestion {
  history: History;
  /** The settings without --set, and the assignments that --set gave. */
  before: Settings;
  assignments: string[];
  leftOut: LeftOut[];
  source: Source | "sample";
  log: LogSource;
  /** --set gives FRESH_SECONDS. */
  isWhatIf?: boolean;
  /** What gives the tenant in a log with no tags. */
  untagged?: string;
  costUsd?: number;
  progress(text: string): void;
}

/** Counts for each hour of the week, from Monday 00:00 UTC. */
type Week = Record<"request" | "warm", number[]>;

export interface Report {
  simulated: boolean;
  now: Date;
  settings: Settings;
  origin: Origin;
  assignments: string[];
  leftOut: LeftOut[];
  /** `projects` are the approved roots, or an even sample of them; none if today's activity is not known. */
  scans: ScanEvidence & { verdict: Verdict; projects: TreatedProject[] };
  /** The week's warms are the passes' once they have run for a week, and until then the rehearsal's. */
  warming: WarmingEvidence & { verdict: Verdict; passes: Pass[]; week: Week; hasWeek: boolean };
}

/** The sample stands for a stage that has run for a month. */
const isStage = ({ source }: ReportQuestion): boolean => source === "stage" || source === "sample";

async function gatherScans(
  { host, db, settings }: Subject,
  { history, source, costUsd, before }: ReportQuestion,
  since: Date,
  now: Date,
): Promise<Report["scans"]> {
  const events = connectEventsTable(host.env);
  const window = settings.activity_window_days;
  const eventsEnd = await endOfEvents(events, now);
  const isLive = eventsEnd === undefined;
  const days = await readDailyRuns(db, since, now);
  const savings = isLive
    ? await measureScanSavings(db, events, settings, { now, before, costUsd, discover: source === "server" })
    : null;
  const evidence = {
    days,
    savings: savings ?? null,
    backtest: await backtest(events, history, rulesToWeigh(settings), window),
    batches: await readBatchUse(db, since),
    eventsEnd,
    shortfall: source === "stage" ? (await judgeBacklog(db, settings, now)).advice : undefined,
    costUsd,
  };
  const projects = isLive ? await sampleTreatments(db, events, settings, { now, limit: MAX_PLOTTED }) : [];
  return { ...evidence, projects, verdict: judgeScans(evidence, settings, now, REPORT_DAYS) };
}

async function gatherWarming(
  { host, db, settings }: Subject,
  question: ReportQuestion,
  since: Date,
  now: Date,
): Promise<Report["warming"]> {
  const passes = (await readPasses(db, now, { limit: 10_000 })).filter((pass) => pass.started_at >= since);
  const week: Week = { request: Array(WEEK_HOURS).fill(0), warm: Array(WEEK_HOURS).fill(0) };
  const count = (kind: keyof Week, time: number, amount = 1): void => {
    // The epoch began on a Thursday, 72 hours into its week.
    const hour = (Math.floor(time / 3600) + 72) % WEEK_HOURS;
    week[kind][hour] = (week[kind][hour] ?? 0) + amount;
  };

  async function readLog(): Promise<WarmingEvidence["log"]> {
    const reader = asUntagged(await openReader(connectQueryLog(host.env), db, settings), question.untagged);
    return rehearseLog(reader, db, settings, {
      until: now,
      isExport: question.log === "export",
      isWhatIf: question.isWhatIf,
      days: DEFAULT_SAVINGS_DAYS,
      progress: question.progress,
      onTime: count,
    });
  }

  // A stage that only scans need not be allowed to read the log.
  const log = question.log === "none" ? undefined : await readLog().catch((error) => ({ error: messageOf(error) }));
  const evidence = {
    log,
    isStage: isStage(question),
    payoff: await readPayoff(db, REPORT_DAYS - 1, now),
    misses: await readMisses(db, REPORT_DAYS - 1, now),
    lives: log && "lives" in log ? log.lives : await readLives(db, configuredProfile(host.env), settings),
  };
  const hasWeek = passes.some(({ warmed, started_at }) => warmed && started_at <= plus(now, -7 * DAY));
  if (hasWeek) {
    week.warm.fill(0);
    // Whole weeks only, or some days of the week would count once more than others.
    for (const { started_at, warmed } of passes)
      if (started_at > plus(now, -28 * DAY)) count("warm", epochSeconds(started_at), warmed);
  }
  return { ...evidence, passes, week, hasWeek, verdict: judgeWarming(evidence, settings) };
}

export async function gatherReport(subject: Subject, question: ReportQuestion): Promise<Report> {
  const now = subject.host.now();
  const since = plus(floorTo(now, DAY), -(REPORT_DAYS - 1) * DAY);
  question.progress("Counting the fleet's events");
  return {
    simulated: question.source === "sample",
    now,
    settings: subject.settings,
    origin: originOf(isStage(question), question.assignments),
    assignments: question.assignments,
    leftOut: question.leftOut,
    scans: await gatherScans(subject, question, since, now),
    warming: await gatherWarming(subject, question, since, now),
  };
}
