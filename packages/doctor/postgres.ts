import { assignmentsOf } from "../presentation/advice.ts";
import { counted, dollars, when } from "../presentation/words.ts";
import type { Host } from "../runtime/host.ts";
import { pendingMigrations } from "../runtime/migrate.ts";
import { connectPostgres } from "../runtime/postgres.ts";
import { readSettings } from "../settings/store.ts";
import { countUnpriced } from "../suggestions/budget.ts";
import { describeBacklog, judgeBacklog } from "../suggestions/planning/backlog.ts";
import { countRoots } from "../suggestions/projects/eligibility.ts";
import { NO_VIEWS, REPORT_VIEWS, readViewsSince } from "../suggestions/projects/views.ts";
import { fail, ok, type Probe, warn } from "./finding.ts";

export function postgresProbes({ env, now }: Host): Probe[] {
  return [
    {
      name: "Postgres",
      fix: "Set DATABASE_URL to a PostgreSQL database.",
      async run() {
        const pending = await pendingMigrations(connectPostgres(env));
        return pending.length
          ? fail(`migrations are pending: ${pending.join(", ")}`, "Run `forerunner migrate`.")
          : ok("migrated");
      },
    },
    {
      name: "projects",
      needs: "Postgres",
      fix: "Run `forerunner migrate`.",
      async run() {
        const db = connectPostgres(env);
        const settings = await readSettings(db);
        const { all, eligible } = await countRoots(db, settings, now());
        const detail = `${counted(all, "root")}, ${eligible} eligible; scans are ${settings.enabled ? "on" : "off"}`;
        return eligible
          ? ok(detail)
          : warn(detail, "Import projects with ai_approved, ingested_event and set_up, or raise eligibility_tier.");
      },
    },
    {
      name: "views",
      needs: "Postgres",
      fix: "Run `forerunner migrate`.",
      async run() {
        const db = connectPostgres(env);
        const since = await readViewsSince(db, now());
        if (since) return ok(`reported since ${when(since)}`);
        const { unseen_after_days } = await readSettings(db);
        return unseen_after_days ? warn(NO_VIEWS, REPORT_VIEWS) : ok("none lately, and no setting needs them");
      },
    },
    {
      name: "budget",
      needs: "Postgres",
      fix: "Run `forerunner migrate`.",
      async run() {
        const db = connectPostgres(env);
        const { daily_budget_usd: budget } = await readSettings(db);
        if (!budget) return ok("none is set");
        const { scans, unpriced } = await countUnpriced(db);
        if (!unpriced) return ok(`${dollars(budget)} a day`);
        return warn(
          `the budget of ${dollars(budget)} a day cannot hold: ${unpriced} of the agent's last ${counted(scans, "scan")} came with no cost`,
          "Have the agent give `cost_usd` in each answer.",
        );
      },
    },
    {
      name: "backlog",
      needs: "Postgres",
      fix: "Run `forerunner migrate`.",
      async run() {
        const db = connectPostgres(env);
        const settings = await readSettings(db);
        const { backlog, advice } = await judgeBacklog(db, settings, now());
        if (!advice) return ok(describeBacklog(backlog));
        const { text, set } = advice;
        const fewerProjects = { eligibility_tier: Math.max(settings.eligibility_tier - 1, 0) };
        return warn(
          `${describeBacklog(backlog)}. ${text}`,
          `Run \`forerunner settings set ${assignmentsOf(set ?? fewerProjects).join(" ")}\`.`,
        );
      },
    },
  ];
}
