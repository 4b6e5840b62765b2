import { randomUUID } from "node:crypto";
import type { Sql } from "sql-template-tag";
import sql from "sql-template-tag";
import * as z from "zod";
import type { Host } from "../../runtime/host.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import { plus, SECOND } from "../../runtime/time.ts";

/** A holder renews its lease while it lives, so one that was killed holds others up no longer than this. */
const LEASE = 20 * SECOND;

/** Takes the right to make the long reads of the query log, until it is disposed of. Undefined if it is held. */
export async function takeLogLease(host: Host, db: Postgres): Promise<AsyncDisposable | undefined> {
  const holder = randomUUID();
  const taken = await db.rows(
    z.unknown(),
    sql`
      insert into leases values ('query_log', ${holder}, ${plus(host.now(), LEASE)})
      on conflict (name) do update set holder = excluded.holder, expires_at = excluded.expires_at
      where leases.expires_at <= ${host.now()} returning name`,
  );
  if (!taken.length) return undefined;
  // If a renewal or the release fails, the lease expires. The worst that follows is a second read.
  const quietly = (statement: Sql): Promise<void> => db.run(statement).catch(() => {});
  const renewing = setInterval(
    () => quietly(sql`update leases set expires_at = ${plus(host.now(), LEASE)} where holder = ${holder}`),
    LEASE / 4,
  ).unref();
  return {
    [Symbol.asyncDispose]() {
      clearInterval(renewing);
      return quietly(sql`delete from leases where holder = ${holder}`);
    },
  };
}
