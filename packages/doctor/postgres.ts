import { assignmentsOf } from "../presentation/advice.ts";
import { counted, dollars, when } from "../presentation/words.ts";
import type { Host } from "../runtime/host.ts";
import { pendingMigrations } from "../runtime/migrate.ts";
import { connectPostgres, type Postgres } from "../runtime/postgres.ts";
import type { Settings } from "../settings/settings.ts";
import { readSettings } from "../settings/store.ts";
import { countUnpriced } from "../suggestions/budget.ts";
import { describeBacklog, judgeBacklog } from "../suggestions/planning/backlog.ts";
import { countRoots } from "../suggestions/projects/eligibility.ts";
import { NO_VIEWS, REPORT_VIEWS, readViewsSince } from "../suggestions/projects/views.ts";
import { type Finding, fail, ok, type Probe, warn } from "./finding.ts";

type Check = (db: Postgres, settings: Settings, now: Date) => Promise<Finding>;

async function checkMigrations(db: Postgres): Promise<Finding> {
  const pending = await pendingMigrations(db);
  return pending.length
    ? fail(`migrations are pending: ${pending.join(", ")}`, "Run `forerunner migrate`.")
    : ok("migrated");
}

async function checkProjects(db: Postgres, settings: Settings, now: Date): Promise<Finding> {
  const { all, eligible } = await countRoots(db, settings, now);
  const detail = `${counted(all, "top-level project")}, ${eligible.toLocaleString("en-US")} eligible for scans; scans are ${settings.enabled ? "on" : "off"}`;
  return eligible
    ? ok(detail)
    : warn(
        detail,
        `Import projects with ai_approved true, and a tier no higher than eligibility_tier, which is ${settings.eligibility_tier} (4 takes all). \`forerunner explain ID\` says why one is not eligible.`,
      );
}

async function checkViews(db: Postgres, { unseen_after_days }: Settings, now: Date): Promise<Finding> {
  const since = await readViewsSince(db, now);
  if (since) return ok(`the application reports when people open their suggestions, and has since ${when(since)}`);
  return unseen_after_days
    ? warn(NO_VIEWS, REPORT_VIEWS)
    : ok(
        "the application has not lately reported anyone opening their suggestions. Only unseen_after_days needs that, and it is off",
      );
}

async function checkBudget(db: Postgres, { daily_budget_usd: budget }: Settings): Promise<Finding> {
  if (!budget) return ok("scans have no daily budget (daily_budget_usd is 0)");
  const { scans, unpriced } = await countUnpriced(db);
  if (!unpriced) return ok(`scans may cost ${dollars(budget)} a day`);
  return warn(
    `the budget of ${dollars(budget)} a day cannot hold, since it counts only reported costs: ${unpriced} of the agent's last ${counted(scans, "scan")} reported none`,
    "Have the agent give `cost_usd` in each answer.",
  );
}

async function checkBacklog(db: Postgres, settings: Settings, now: Date): Promise<Finding> {
  const { backlog, advice } = await judgeBacklog(db, settings, now);
  if (!advice) return ok(describeBacklog(backlog));
  const { text, set } = advice;
  const fewerProjects = { eligibility_tier: Math.max(settings.eligibility_tier - 1, 0) };
  return warn(
    `${describeBacklog(backlog)}. ${text}`,
    `Run \`forerunner settings set ${assignmentsOf(set ?? fewerProjects).join(" ")}\`.`,
  );
}

export function postgresProbes({ env, now }: Host): Probe[] {
  const probe = (name: string, check: Check): Probe => ({
    name,
    needs: "Postgres",
    fix: "Run `forerunner migrate`.",
    async run() {
      const db = connectPostgres(env);
      return check(db, await readSettings(db), now());
    },
  });
  return [
    {
      name: "Postgres",
      fix: "Set DATABASE_URL to a PostgreSQL database.",
      run: async () => checkMigrations(connectPostgres(env)),
    },
    probe("projects", checkProjects),
    probe("views", checkViews),
    probe("budget", checkBudget),
    probe("backlog", checkBacklog),
  ];
}
