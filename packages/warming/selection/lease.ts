import { randomUUID } from "node:crypto";
import sql from "sql-template-tag";
import * as z from "zod";
import type { Postgres } from "../../runtime/postgres.ts";
import { plus } from "../../runtime/time.ts";

/** Takes the right to read the query log for `durationMs`. Gives the way to hand it back, or undefined if it is held. */
export async function takeScanLease(
  db: Postgres,
  now: Date,
  durationMs: number,
): Promise<(() => Promise<void>) | undefined> {
  const holder = randomUUID();
  const taken = await db.rows(
    z.unknown(),
    sql`
      insert into leases values ('query_log', ${holder}, ${plus(now, durationMs)})
      on conflict (name) do update set holder = excluded.holder, expires_at = excluded.expires_at
      where leases.expires_at <= ${now} returning name`,
  );
  // A lease that cannot be handed back expires.
  return taken.length ? () => db.run(sql`delete from leases where holder = ${holder}`).catch(() => {}) : undefined;
}
