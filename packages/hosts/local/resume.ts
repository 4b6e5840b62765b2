// A kill loses the queues' last seconds, and the invocations under way. Postgres knows what they were to do.

import sql from "sql-template-tag";
import * as z from "zod";
import { connectQueue } from "../../runtime/queue.ts";
import { connectDecider, publishRuns, sendOwed } from "../../suggestions/outcomes/outbox.ts";
import { OPEN_STATES } from "../../suggestions/projects/eligibility.ts";
import { wakeOpenPass } from "../../warming/send/warmer.ts";
import type { Stack } from "./stack.ts";

/** Sends a message for all that is unfinished; a repeat does no harm. The time spent stopped makes nothing overdue. */
export async function resumeWork({ host, db }: Stack): Promise<void> {
  const now = host.now();
  await db.inTurn(
    z.unknown(),
    sql`
      update requests set send_owed = true, state = replace(state, 'scanning', 'queued'),
        opened_at = case when state = 'checking' then ${now} else opened_at end,
        decided_at = case when state = 'checking' then decided_at else ${now} end
      where state in ${OPEN_STATES}`,
  );
  const decider = connectDecider(host);
  await sendOwed(db, decider, sql`true`);
  await publishRuns(db, decider.publish, sql`true`);

  // The killed sender's lease would otherwise turn the next message away.
  await db.run(sql`delete from leases where name = 'sender'`);
  await wakeOpenPass({ host, db, warm: connectQueue(host, "warm") });
}
