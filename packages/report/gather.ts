import { messageOf } from "../runtime/errors.ts";
import { DAY, floorTo, plus } from "../runtime/time.ts";
import type { Settings } from "../settings/settings.ts";
import type { Subject } from "../settings/subject.ts";
import type { Activity } from "../suggestions/checking/lines.ts";
import { ruleInForce, ruleName } from "../suggestions/checking/lines.ts";
import { type Backtest, backtest, DEFAULT_RULES } from "../suggestions/evidence/backtest.ts";
import type { RunsOfDay } from "../suggestions/evidence/daily-runs.ts";
import { readDailyRuns } from "../suggestions/evidence/daily-runs.ts";
import type { History } from "../suggestions/evidence/history.ts";
import { measureActivity } from "../suggestions/evidence/past-activity.ts";
import { connectEventsTable } from "../suggestions/projects/events-table.ts";
import { sampleRoots } from "../suggestions/projects/projects.ts";
import { connectQueryLog } from "../warming/demand/query-log.ts";
import { openReader } from "../warming/demand/reader.ts";
import { type Coverage, funnelIfEmpty, measureCoverage } from "../warming/evidence/coverage.ts";
import type { Funnel } from "../warming/evidence/funnel.ts";
import type { DailyPayoff } from "../warming/evidence/payoff.ts";
import { readPayoff } from "../warming/evidence/payoff.ts";
import { type Pass, readPasses } from "../warming/passes/passes.ts";

export const REPORT_DAYS = 30;
export const MAX_PLOTTED = 2000;

export interface Report {
  simulated: boolean;
  now: Date;
  settings: Settings;
  days: RunsOfDay[];
  /** Approved roots, or an even sample of them. */
  projects: ({ id: string; name: string | null } & Activity)[];
  backtest: Backtest;
  /** Why the query log could not be read, if so: a stage that only scans need not be allowed to. */
  coverage: Coverage | { error: string };
  funnel: Funnel | undefined;
  passes: Pass[];
  payoff: DailyPayoff;
}

async function readDemand({ host, db, settings }: Subject, now: Date): Promise<Pick<Report, "coverage" | "funnel">> {
  const reader = await openReader(connectQueryLog(host.env), db, settings);
  const coverage = await measureCoverage(reader, settings, now);
  return { coverage, funnel: await funnelIfEmpty(reader, settings, coverage, now) };
}

export async function gatherReport(
  { host, db, settings }: Subject,
  history: History,
  simulated: boolean,
): Promise<Report> {
  const now = host.now();
  const since = plus(floorTo(now, DAY), -(REPORT_DAYS - 1) * DAY);
  const events = connectEventsTable(host.env);
  const roots = await sampleRoots(db, MAX_PLOTTED);
  const rules = new Map([...DEFAULT_RULES, ruleInForce(settings)].map((rule) => [ruleName(rule), rule]));
  return {
    simulated,
    now,
    settings,
    days: await readDailyRuns(db, since, now),
    projects: await measureActivity(
      events,
      roots.map((root) => ({ ...root, at: now })),
      settings.activity_window_days,
    ),
    backtest: await backtest(events, history, [...rules.values()], settings.activity_window_days),
    ...(await readDemand({ host, db, settings }, now).catch((error) => ({
      coverage: { error: messageOf(error) },
      funnel: undefined,
    }))),
    payoff: await readPayoff(db, REPORT_DAYS, now),
    passes: (await readPasses(db, now, { limit: 10_000 })).filter((pass) => pass.started_at >= since),
  };
}
