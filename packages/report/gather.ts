import sql from "sql-template-tag";
import * as z from "zod";
import type { Subject } from "../cli/data.ts";
import { ruleInForce, ruleName } from "../cli/evidence.ts";
import { note } from "../cli/output.ts";
import { messageOf } from "../runtime/errors.ts";
import type { Settings } from "../runtime/settings.ts";
import { DAY, floorTo, plus } from "../runtime/time.ts";
import { type Backtest, backtest, DEFAULT_RULES } from "../suggestions/evidence/backtest.ts";
import type { History } from "../suggestions/evidence/history.ts";
import { type Activity, measureActivity } from "../suggestions/evidence/past-activity.ts";
import { connectEventsTable } from "../suggestions/projects/events-table.ts";
import { familyIds } from "../suggestions/projects/projects.ts";
import { connectQueryLog } from "../warming/demand/query-log.ts";
import { type Coverage, measureCoverage } from "../warming/evidence/coverage.ts";
import { type Pass, readPasses } from "../warming/passes/passes.ts";

export const REPORT_DAYS = 30;
export const MAX_PLOTTED = 2000;

const runsOfDay = z.object({
  day: z.coerce.date(),
  completed: z.number(),
  empty: z.number(),
  failed: z.number(),
  skipped: z.number(),
});

export interface Report {
  simulated: boolean;
  now: Date;
  settings: Settings;
  days: z.infer<typeof runsOfDay>[];
  /** Approved roots, or an even sample of them. */
  projects: ({ id: string; name: string | null } & Activity)[];
  backtest: Backtest;
  /** Why the query log could not be read, if so: a stage that only scans need not be allowed to. */
  coverage: Coverage | { error: string };
  passes: Pass[];
}

export async function gatherReport(
  { host, db, settings }: Subject,
  history: History,
  simulated: boolean,
): Promise<Report> {
  const now = host.now();
  const since = plus(floorTo(now, DAY), -(REPORT_DAYS - 1) * DAY);
  const events = connectEventsTable(host.env);
  const roots = await db.rows(
    z.object({ id: z.string(), name: z.string().nullable(), family: z.array(z.string()) }),
    sql`select p.id, p.name, ${familyIds} as family
      from (select id, name from projects where parent_id is null and ai_approved order by md5(id) limit ${MAX_PLOTTED}) p`,
  );
  const rules = new Map([...DEFAULT_RULES, ruleInForce(settings)].map((rule) => [ruleName(rule), rule]));
  return {
    simulated,
    now,
    settings,
    days: await db.rows(
      runsOfDay,
      sql`select day::text, completed, empty, failed, skipped from signals_scout_suggestion_runs
        where day between ${since.toISOString()}::date and ${now.toISOString()}::date order by day`,
    ),
    projects: await measureActivity(
      events,
      roots.map((root) => ({ ...root, at: now })),
      settings.activity_window_days,
    ),
    backtest: await backtest(events, history, [...rules.values()], settings.activity_window_days),
    coverage: await measureCoverage(connectQueryLog(host.env), settings, now).catch((error) => {
      note(`warning: the report has no coverage. ${messageOf(error)}`);
      return { error: messageOf(error) };
    }),
    passes: (await readPasses(db, now, { limit: 10_000 })).filter((pass) => pass.started_at >= since),
  };
}
