// A send that is owed is stored with the decision that causes it, and marked once it has gone out. So a crash between
// the two loses nothing: the next tick sends what is still owed.
//
// In this package, a "request" is a row of the table `requests`: one project's way through a check and its scan.
// The table keeps that name, since renaming it would break the running functions between `migrate` and a deploy.

import sql, { type Sql } from "sql-template-tag";
import * as z from "zod";
import { connectBus } from "../../runtime/bus.ts";
import type { Host } from "../../runtime/host.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import { connectPostgres } from "../../runtime/postgres.ts";
import { connectQueue } from "../../runtime/queue.ts";
import type { Publish, Send } from "../../runtime/transport.ts";

/** The body of a check or scan message. Everything else about the request is in Postgres. */
export const requestMessage = z.object({ request_id: z.guid() });

/** Sends the owed messages of the requests that match: checks to `checks`, scans to `scans`. */
export async function sendOwed(db: Postgres, queues: { checks?: Send; scans?: Send }, matching: Sql): Promise<void> {
  const owed = await db.rows(
    z.object({ id: z.string(), state: z.string() }),
    sql`select id, state from requests where send_owed and (${matching}) order by seq`,
  );
  for (const [state, send] of [
    ["queued", queues.scans],
    ["checking", queues.checks],
  ] as const) {
    const ids = owed.filter((request) => request.state === state).map(({ id }) => id);
    if (!send || !ids.length) continue;
    await send(ids.map((id) => ({ body: JSON.stringify({ request_id: id }) })));
    // A check that has been forwarded meanwhile owes a new send, which this must not clear.
    await db.inTurn(
      z.unknown(),
      sql`update requests set send_owed = false where id = any(${ids}::uuid[]) and state = ${state}`,
    );
  }
}

const PAGE = 200;

/** Publishes the event of each matching run that has not been published yet. */
export async function publishRuns(db: Postgres, publish: Publish, matching: Sql): Promise<void> {
  if (!publish) return;
  const runs = await db.rows(
    z.looseObject({ run_id: z.string(), finished_at: z.date() }),
    sql`
      select id as run_id, finished_at, project_id as team_id, status, skip_reason, activity_window_days,
        activity_event_count, activity_active_days, suggestion_count, runtime_s, cost_usd, tier, triggered_by
      from runs where not published and (${matching}) order by seq limit ${PAGE}`,
  );
  if (!runs.length) return;
  await publish(runs.map((run) => ({ type: "$scout_suggestions_generated", time: run.finished_at, detail: run })));
  await db.run(sql`update runs set published = true where id = any(${runs.map((run) => run.run_id)}::uuid[])`);
  if (runs.length === PAGE) await publishRuns(db, publish, matching);
}

/** What the planner and the checker need to change requests and send their messages. */
export interface Decider {
  host: Host;
  db: Postgres;
  checks: Send;
  scans: Send;
  publish: Publish;
}

export function connectDecider(host: Host): Decider {
  return {
    host,
    db: connectPostgres(host.env),
    checks: connectQueue(host, "check"),
    scans: connectQueue(host, "scan"),
    publish: connectBus(host),
  };
}
