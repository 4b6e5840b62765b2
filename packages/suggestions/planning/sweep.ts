import sql from "sql-template-tag";
import * as z from "zod";
import type { Host } from "../../runtime/host.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import { DAY, HOUR, plus } from "../../runtime/time.ts";
import { failChecks } from "../checking/checks.ts";
import { OPEN_STATES } from "../projects/eligibility.ts";
import { expireScans } from "../scanning/scans.ts";

/** Longer than all five receives of a check's message take. */
const CHECK_OVERDUE = HOUR;
/** Longer than SQS keeps a dead letter, so a replay still finds its check. */
const TICK_RETENTION = 30 * DAY;
const RUN_RETENTION = 400 * DAY;

/** Ends what a dead Lambda or a lost message left open, and removes what is past its retention. */
export async function sweep(host: Host, db: Postgres): Promise<void> {
  const now = host.now();
  await expireScans(host, db, sql`true`);
  await failChecks(host, db, sql`opened_at <= ${plus(now, -CHECK_OVERDUE)}`, "overdue: not decided within an hour");
  await db.inTurn(
    z.unknown(),
    sql`
      with old_ticks as (
        delete from ticks t where time < ${plus(now, -TICK_RETENTION)} and not exists (
          select from requests r where r.tick_id = t.id and r.state in ${OPEN_STATES})
      ), old_refreshes as (
        delete from requests where tick_id is null and opened_at < ${plus(now, -TICK_RETENTION)}
      ), old_runs as (
        delete from runs where published and finished_at < ${plus(now, -RUN_RETENTION)}
      )
      delete from staged_projects where staged_at < ${plus(now, -DAY)}`,
  );
}
