// The rows of a warm pass: the pass's own record, and each project's claim and progress.
import { randomUUID } from "node:crypto";
import sql from "sql-template-tag";
import * as z from "zod";
import type { Postgres } from "../../runtime/postgres.ts";
import { DAY, plus, SECOND } from "../../runtime/time.ts";
import { TIMEOUT_SECONDS } from "../../runtime/topology.ts";

const PASS_RETENTION = 90 * DAY;

const outcome = z.enum(["warmed", "already_fresh", "failed", "backed_off", "project_gone"]);
export type Outcome = z.infer<typeof outcome>;
const outcomes = z.record(z.string(), outcome);
const backoff = z.record(z.string(), z.object({ failures: z.number(), until: z.number() }));
export type Backoff = z.infer<typeof backoff>;

export const warmMessage = z.object({
  pass_id: z.string(),
  project_id: z.string(),
  shapes: z.array(z.object({ shape_id: z.string(), query: z.string() })),
});
export type WarmMessage = z.infer<typeof warmMessage>;

/** Records a pass and ends those before it. False if the pass is over, or all its messages have been sent. */
export async function startPass(db: Postgres, id: string, endsAt: Date, now: Date): Promise<boolean> {
  const unplanned = await db.inTurn(
    z.unknown(),
    sql`
      with started as (
        insert into warm_passes (id, started_at, ends_at) select ${id}, ${now}, ${endsAt}
        where ${endsAt > now}::boolean on conflict do nothing returning id
      ), old as (
        delete from warm_passes where started_at < ${plus(now, -PASS_RETENTION)}
      )
      update warm_passes set ends_at = ${now} where ends_at > ${now} and exists (select from started)`,
    sql`select id from warm_passes where id = ${id} and shapes is null and ends_at > ${now}`,
  );
  return unplanned.length > 0;
}

export function recordPassSize(db: Postgres, id: string, shapes: number): Promise<void> {
  return db.run(sql`update warm_passes set shapes = greatest(shapes, ${shapes}) where id = ${id}`);
}

export function stopPass(db: Postgres, id: string, why: string, now: Date): Promise<void> {
  return db.run(sql`update warm_passes set stopped = ${why}, ends_at = ${now} where id = ${id} and ends_at > ${now}`);
}

const claim = z.object({
  ends_at: z.date(),
  /** Null if no warmer is at work on the project. */
  holder: z.string().nullable(),
  busy_until: z.date(),
  outcomes,
  backoff,
});
export type Claim = z.infer<typeof claim> & { mine: boolean };

/** One warmer at a time works on a project, which is what bounds its requests in flight. Undefined once the pass is over. */
export async function claimProject(
  db: Postgres,
  { pass_id, project_id }: WarmMessage,
  now: Date,
): Promise<Claim | undefined> {
  const holder = randomUUID();
  const pass = sql`warm_passes pass where pass.id = ${pass_id} and pass.ends_at > ${now}`;
  const [row] = await db.inTurn(
    claim,
    sql`
      insert into warm_projects as w (project_id, pass_id, holder, busy_until)
      select ${project_id}, pass.id, ${holder}, ${plus(now, TIMEOUT_SECONDS.warmer * SECOND)} from ${pass}
      on conflict (project_id) do update set pass_id = excluded.pass_id, holder = excluded.holder,
        busy_until = excluded.busy_until, outcomes = case when w.pass_id = excluded.pass_id then w.outcomes else '{}' end
      where w.busy_until <= ${now}`,
    sql`select pass.ends_at, w.holder, w.busy_until, w.outcomes, w.backoff from warm_projects w, ${pass} and w.project_id = ${project_id}`,
  );
  return row && { ...row, mine: row.holder === holder };
}

/** Stores a claim's new outcomes and adds them to the pass, once. The project is free again from `freeAt`. */
export function releaseProject(
  db: Postgres,
  { pass_id, project_id }: WarmMessage,
  work: { holder: string | null; outcomes: Record<string, Outcome>; backoff: Backoff; freeAt: Date },
): Promise<void> {
  const count = (wanted: Outcome): number => Object.values(work.outcomes).filter((found) => found === wanted).length;
  return db.run(sql`
    with released as (
      update warm_projects set holder = null, busy_until = ${work.freeAt}, backoff = ${JSON.stringify(work.backoff)},
        outcomes = outcomes || ${JSON.stringify(work.outcomes)}::jsonb
      where project_id = ${project_id} and holder = ${work.holder} returning 1
    )
    update warm_passes set warmed = warmed + ${count("warmed")}, already_fresh = already_fresh + ${count("already_fresh")},
      failed = failed + ${count("failed")}, backed_off = backed_off + ${count("backed_off")},
      project_gone = project_gone + ${count("project_gone")}
    where id = ${pass_id} and exists (select from released)`);
}

const pass = z.object({
  id: z.string(),
  started_at: z.date(),
  shapes: z.number().nullable(),
  warmed: z.number(),
  already_fresh: z.number(),
  failed: z.number(),
  backed_off: z.number(),
  project_gone: z.number(),
  dropped: z.number(),
  pending: z.number(),
  stopped: z.string().nullable(),
});
export type Pass = z.infer<typeof pass>;

/** Passes, latest first. A shape with no outcome is pending until its pass ends, and dropped from then on. */
export function readPasses(db: Postgres, now: Date, which: { id?: string; limit: number }): Promise<Pass[]> {
  return db.rows(
    pass,
    sql`
      select *, case when ends_at <= ${now} then rest else 0 end as dropped, case when ends_at > ${now} then rest else 0 end as pending
      from warm_passes, greatest(shapes - warmed - already_fresh - failed - backed_off - project_gone, 0) as rest
      where ${which.id ? sql`id = ${which.id}` : sql`true`} order by started_at desc, ends_at desc limit ${which.limit}`,
  );
}

const projectPass = z.object({ started_at: z.date(), outcomes, backoff });

/** What became of a project's shapes in the latest pass that reached it. */
export async function readProjectPass(db: Postgres, project: string): Promise<z.infer<typeof projectPass> | undefined> {
  const [row] = await db.rows(
    projectPass,
    sql`select started_at, outcomes, backoff from warm_projects join warm_passes on id = pass_id where project_id = ${project}`,
  );
  return row;
}

export function forgetWarming(db: Postgres, project: string): Promise<void> {
  return db.run(sql`delete from warm_projects where project_id = ${project}`);
}
