import sql, { type Sql } from "sql-template-tag";
import * as z from "zod";
import type { Postgres } from "../../runtime/postgres.ts";

const decision = z.object({
  id: z.string(),
  name: z.string().nullable(),
  decision: z.enum(["scan", "low_activity", "unchanged", "check_failed"]),
  reason: z.string(),
  events: z.number().nullable(),
  active_days: z.number().nullable(),
});
export type Decision = z.infer<typeof decision>;

/** The decisions of the requests `r` that match, in the order of planning. */
function readDecisions(db: Postgres, matching: Sql): Promise<Decision[]> {
  return db.rows(
    decision,
    sql`select p.id, p.name, r.decision, r.reason, r.events, r.active_days
      from requests r join projects p on p.id = r.project_id
      where r.decision is not null and ${matching} order by r.seq`,
  );
}

export function readTickDecisions(db: Postgres, tickId: string): Promise<Decision[]> {
  return readDecisions(db, sql`r.tick_id = ${tickId}`);
}

/** Notes the checks that have failed so far. Gives a way to read the decisions of those that are replayed from now on. */
export async function watchReplays(db: Postgres): Promise<() => Promise<Decision[]>> {
  const failed = await db.rows(z.unknown(), sql`select id, replays from requests where state = 'check_failed'`);
  return () =>
    readDecisions(
      db,
      sql`exists (select from jsonb_to_recordset(${JSON.stringify(failed)}::jsonb) as before(id uuid, replays int)
      where before.id = r.id and before.replays < r.replays)`,
    );
}

const tickProgress = z.object({
  id: z.string(),
  time: z.date(),
  checking: z.number(),
  scanning: z.number(),
  forwarded: z.number(),
  /** The scans that were queued but never started, since the project could no longer be scanned or the budget ran out. */
  called_off: z.number(),
  skipped: z.number(),
  check_failed: z.number(),
  guard_tripped: z.number(),
});
export type TickProgress = z.infer<typeof tickProgress>;

/** How far a tick has come; with no id, the latest. */
export async function readTick(db: Postgres, id?: string): Promise<TickProgress | undefined> {
  const [tick] = await db.rows(
    tickProgress,
    sql`
      select t.id, t.time,
        count(*) filter (where state = 'checking')::int as checking,
        count(*) filter (where state in ('queued', 'scanning'))::int as scanning,
        count(*) filter (where decision = 'scan')::int as forwarded,
        count(*) filter (where decision = 'scan' and state = 'closed' and claimed_at is null)::int as called_off,
        count(*) filter (where state = 'skipped')::int as skipped,
        count(*) filter (where decision = 'check_failed')::int as check_failed,
        count(*) filter (where reason = 'guard_tripped')::int as guard_tripped
      from (select id, time from ticks where ${id ? sql`id = ${id}` : sql`true`} order by seq desc limit 1) t
      left join requests r on r.tick_id = t.id group by t.id, t.time`,
  );
  return tick;
}
