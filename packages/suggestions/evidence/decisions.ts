// What ticks decided, and what the next one would.
import pMap from "p-map";
import sql, { type Sql } from "sql-template-tag";
import * as z from "zod";
import { messageOf } from "../../runtime/errors.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import type { Settings } from "../../runtime/settings.ts";
import { DEFAULT_CONCURRENCY } from "../../runtime/topology.ts";
import { judgeActivity } from "../checking/activity.ts";
import { candidates } from "../projects/eligibility.ts";
import type { EventsTable } from "../projects/events-table.ts";
import { familyIds } from "../projects/projects.ts";

const decision = z.object({
  id: z.string(),
  name: z.string().nullable(),
  decision: z.enum(["scan", "low_activity", "check_failed"]),
  reason: z.string(),
  events: z.number().nullable(),
  active_days: z.number().nullable(),
});
export type Decision = z.infer<typeof decision>;

/** The decisions of the requests `r` that match, in the order of planning. */
export function readDecisions(db: Postgres, matching: Sql): Promise<Decision[]> {
  return db.rows(
    decision,
    sql`select p.id, p.name, r.decision, r.reason, r.events, r.active_days
      from requests r join projects p on p.id = r.project_id
      where r.decision is not null and ${matching} order by r.seq`,
  );
}

const tickProgress = z.object({
  id: z.string(),
  time: z.date(),
  checking: z.number(),
  scanning: z.number(),
  forwarded: z.number(),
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
        count(*) filter (where decision = 'low_activity')::int as skipped,
        count(*) filter (where decision = 'check_failed')::int as check_failed,
        count(*) filter (where reason = 'guard_tripped')::int as guard_tripped
      from (select id, time from ticks where ${id ? sql`id = ${id}` : sql`true`} order by seq desc limit 1) t
      left join requests r on r.tick_id = t.id group by t.id, t.time`,
  );
  return tick;
}

/** Walks the candidates as the checkers would, reading each one's activity and writing nothing. */
export async function previewTick(
  db: Postgres,
  table: EventsTable,
  settings: Settings,
  now: Date,
): Promise<Decision[]> {
  const waiting = await db.rows(
    z.object({ id: z.string(), name: z.string().nullable(), family: z.array(z.string()), allowlisted: z.boolean() }),
    sql`select p.id, p.name, ${familyIds} as family, c.tier = 0 as allowlisted
      from ${candidates(settings, now)} c join projects p on p.id = c.id order by c.position`,
  );
  const decisions: Decision[] = [];
  for (let slots = settings.max_children_per_tick; slots > 0 && waiting.length; ) {
    const round = await pMap(
      waiting.splice(0, slots),
      async (subject): Promise<Decision> => ({
        id: subject.id,
        name: subject.name,
        ...(await judgeActivity(table, subject, settings, now).catch((error) => ({
          decision: "check_failed" as const,
          reason: messageOf(error),
          events: null,
          active_days: null,
        }))),
      }),
      { concurrency: DEFAULT_CONCURRENCY },
    );
    decisions.push(...round);
    slots = round.filter((made) => made.decision === "low_activity").length;
  }
  return decisions;
}
