// Keeps pg-boss going when Postgres's clock is set back. By itself it waits until the clock has caught up with the times that it noted.

import type { PgBoss } from "pg-boss";
import type { Host } from "../../runtime/host.ts";
import { SECOND } from "../../runtime/time.ts";
import { SCHEMA } from "./job-queue.ts";

const CHECK_SECONDS = 10;

/** A time that another transaction has just noted may be a little after ours, but not by this much. */
const FUTURE = "now() + interval '1 minute'";
/** Long enough ago that the next look at the schedules, and at jobs whose time is up, is due. */
const PAST = "now() - interval '1 minute'";

/**
 * Each moves back times that can only be in the future if Postgres's clock has been set back since. A job that was
 * waiting may then come early, which every handler copes with.
 */
const MOVE_BACK = [
  `update ${SCHEMA}.version set cron_on = ${PAST} where cron_on > ${FUTURE}`,
  `update ${SCHEMA}.schedule set sent_on = ${PAST}, created_on = least(created_on, ${PAST}) where sent_on > ${FUTURE}`,
  `update ${SCHEMA}.queue set monitor_claim_on = ${PAST}, maintain_on = ${PAST} where greatest(monitor_claim_on, maintain_on) > ${FUTURE}`,
  `update ${SCHEMA}.job set created_on = least(created_on, now()), start_after = least(start_after, now()),
    started_on = case when started_on > now() then now() else started_on end
  where state <= 'active' and greatest(created_on, started_on) > ${FUTURE}`,
];

/** Runs until `stopping` aborts. */
export async function followClock(
  { log, sleep }: Host,
  boss: PgBoss,
  stopping: AbortSignal,
  onError: (error: unknown) => void,
): Promise<void> {
  async function moveBack(): Promise<void> {
    const moved = await Array.fromAsync(MOVE_BACK, (update) => boss.getDb().executeSql(`${update} returning 1`));
    if (moved.some(({ rows }) => rows.length))
      log("warn", "Postgres's clock was set back, and the schedules and queues follow it");
  }
  while (!stopping.aborted) {
    await moveBack().catch(onError);
    await sleep(CHECK_SECONDS * SECOND, stopping);
  }
}
