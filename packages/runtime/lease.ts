// A lock in Postgres that expires. Its holder keeps renewing it, so a process that was killed holds up the others for no
// longer than LEASE.

import { randomUUID } from "node:crypto";
import type { Sql } from "sql-template-tag";
import sql from "sql-template-tag";
import * as z from "zod";
import type { Host } from "./host.ts";
import type { Postgres } from "./postgres.ts";
import { MINUTE, plus, SECOND } from "./time.ts";

export const LEASE = 20 * SECOND;
/** Clocks are assumed to differ by less than this. So a lease that ends even later was taken before a clock was set back, and is void. */
const MOST_SKEW = 5 * MINUTE;

/** `query_log` is the right to make the long reads of the log, and `sender` the right to send warms. */
type LeaseName = "query_log" | "sender";

interface Lease extends AsyncDisposable {
  /** False if it had run out, and another has taken it. */
  renew(): Promise<boolean>;
}

export function isLeased(name: LeaseName, now: Date): Sql {
  return sql`exists (select from leases where name = ${name} and ${isInForce(now)})`;
}

function isInForce(now: Date): Sql {
  return sql`leases.expires_at > ${now} and leases.expires_at <= ${plus(now, LEASE + MOST_SKEW)}`;
}

/** Undefined if another holds it. */
export async function takeLease(host: Host, db: Postgres, name: LeaseName): Promise<Lease | undefined> {
  const holder = randomUUID();
  const givesRow = async (statement: Sql): Promise<boolean> => (await db.rows(z.unknown(), statement)).length > 0;
  const taken = await givesRow(sql`
    insert into leases values (${name}, ${holder}, ${plus(host.now(), LEASE)})
    on conflict (name) do update set holder = excluded.holder, expires_at = excluded.expires_at
    where leases.holder = excluded.holder or not (${isInForce(host.now())}) returning name`);
  if (!taken) return undefined;
  return {
    renew: () =>
      givesRow(sql`update leases set expires_at = ${plus(host.now(), LEASE)} where holder = ${holder} returning name`),
    // If this fails, the lease runs out.
    [Symbol.asyncDispose]: () => db.run(sql`delete from leases where holder = ${holder}`).catch(() => {}),
  };
}
