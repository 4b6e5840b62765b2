import type { Host } from "../../runtime/host.ts";
import { LEASE, takeLease } from "../../runtime/lease.ts";
import type { Postgres } from "../../runtime/postgres.ts";

/** Takes the right to make the long reads of the query log, until it is disposed of. Undefined if it is held. */
export async function takeLogLease(host: Host, db: Postgres): Promise<AsyncDisposable | undefined> {
  const lease = await takeLease(host, db, "query_log");
  if (!lease) return undefined;
  // If a renewal fails, the lease may run out. The worst that follows is a second read.
  const renewing = setInterval(() => lease.renew().catch(() => {}), LEASE / 4).unref();
  return {
    [Symbol.asyncDispose]() {
      clearInterval(renewing);
      return lease[Symbol.asyncDispose]();
    },
  };
}
