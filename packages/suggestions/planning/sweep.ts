import sql from "sql-template-tag";
import type { Host } from "../../runtime/host.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import { deleteInBatches } from "../../runtime/retention.ts";
import { DAY, HOUR, plus } from "../../runtime/time.ts";
import { failChecks } from "../checking/checks.ts";
import { OPEN_STATES } from "../projects/eligibility.ts";
import { expireScans, requeueScans } from "../scanning/scans.ts";

/** Longer than all five receives of a check's message take. */
const CHECK_OVERDUE = HOUR;
/** Longer than SQS keeps a dead letter, so a replay still finds its check. */
const TICK_RETENTION = 30 * DAY;
const RUN_RETENTION = 400 * DAY;

/** Ends or takes up again what a dead Lambda or a lost message left open. */
export async function sweep(host: Host, db: Postgres): Promise<void> {
  const now = host.now();
  await requeueScans(host, db);
  await expireScans(host, db, sql`true`);
  await failChecks(host, db, sql`opened_at <= ${plus(now, -CHECK_OVERDUE)}`, "overdue: not decided within an hour");
}

export async function enforceRetention(db: Postgres, now: Date): Promise<void> {
  const [tickLimit, runLimit] = [plus(now, -TICK_RETENTION), plus(now, -RUN_RETENTION)];
  await deleteInBatches(
    db,
    "requests",
    sql`state not in ${OPEN_STATES} and (tick_id = any(array(select id from ticks where time < ${tickLimit}))
      or tick_id is null and opened_at < ${tickLimit})`,
  );
  await deleteInBatches(
    db,
    "ticks",
    sql`time < ${tickLimit} and not exists (select from requests where tick_id = old.id)`,
  );
  await deleteInBatches(db, "runs", sql`published and finished_at < ${runLimit}`);
  await deleteInBatches(db, "scan_costs", sql`reported_at < ${runLimit}`);
  await deleteInBatches(db, "staged_projects", sql`staged_at < ${plus(now, -DAY)}`);
}
