// The table `warm_requests`: the application asks for one project's warms. Nothing here needs the profile or the demand,
// so the API can take a request at once. The warmer plans it (plan-request.ts).

import { randomUUID } from "node:crypto";
import sql from "sql-template-tag";
import * as z from "zod";
import { InputError, LimitError } from "../../runtime/errors.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import { floorTo, HOUR, plus, SECOND } from "../../runtime/time.ts";
import { noteChange } from "../ingest/changes.ts";
import type { WarmingSettings } from "../settings.ts";
import { readWarmingSettings } from "../settings.ts";
import { requestedPass } from "./passes.ts";
import type { Room } from "./room.ts";
import { readRoom, whyNoRoom } from "./room.ts";
import type { Waking } from "./wake-ups.ts";
import { post } from "./wake-ups.ts";

export const MOST_WARMS = 500;

export const warmOptions = z.strictObject({
  force: z.boolean().default(false).describe("The project's data has changed, so every earlier result is out of date"),
  limit: z.int().min(1).max(MOST_WARMS).default(20).describe("How many of its likeliest queries to warm"),
});
export type WarmOptions = z.infer<typeof warmOptions>;

/** Throws if the project gets no warms. */
export async function checkProject(db: Postgres, project: string, settings: WarmingSettings): Promise<void> {
  const deleted = await db.rows(z.unknown(), sql`select from deleted_projects where project_id = ${project}`);
  if (deleted.length) throw wasDeleted(project);
  if (settings.BLOCKLIST.includes(project))
    throw new InputError(`Project "${project}" is on warming's BLOCKLIST.`, 403);
}

/** Throws if a limit of this hour is reached. `remark` follows the reason. */
export function checkRoom(room: Room, settings: WarmingSettings, now: Date, remark = ""): void {
  const refusal = whyNoRoom(room, settings);
  if (!refusal) return;
  const seconds = Math.ceil((plus(floorTo(now, HOUR), HOUR).getTime() - now.getTime()) / SECOND);
  throw new LimitError(refusal + remark, seconds);
}

function wasDeleted(project: string): InputError {
  return new InputError(`Project "${project}" was deleted.`, 404);
}

/** Joins the project's request of this hour that is not planned yet or has warms to send, or else stores a new one. */
async function storeRequest(
  db: Postgres,
  project: string,
  { force, limit }: WarmOptions,
  settings: WarmingSettings,
  now: Date,
): Promise<string> {
  const pass = requestedPass(now);
  const [stored] = await db.inTurn(
    z.object({ id: z.string() }),
    // A new request reopens a pass that was stopped, since the cause, such as a wrong token, may have been fixed.
    sql`
      insert into warm_passes (id, requested, whole, started_at, ends_at, shapes, budget_ms, max_requests)
      values (${pass.id}, true, true, ${now}, ${pass.ends_at}, 0, ${settings.BUDGET_SECONDS * SECOND}, ${settings.MAX_REQUESTS})
      on conflict (id) do update set ends_at = excluded.ends_at, stopped = null, limit_reached = false, closed = false,
        budget_ms = excluded.budget_ms, max_requests = excluded.max_requests`,
    sql`
      with joined as (
        update warm_requests r set force = force or ${force}, most_warms = greatest(most_warms, ${limit}),
          calls = calls + (${force} or ${limit} > most_warms)::int
        where id = (
          select id from warm_requests r where project_id = ${project} and pass_id = ${pass.id}
            and (planned_calls < calls or exists (select from warms where request_id = r.id and outcome is null))
          limit 1)
        returning id
      ), added as (
        insert into warm_requests (id, pass_id, project_id, requested_at, most_warms, force)
        select ${randomUUID()}, ${pass.id}, ${project}, ${now}, ${limit}, ${force}
        where not exists (select from joined) and not exists (select from deleted_projects where project_id = ${project})
        -- After a lost answer the statement is run again, and must give the same id.
        on conflict (id) do update set id = excluded.id returning id
      )
      select id from joined union all select id from added`,
  );
  if (!stored) throw wasDeleted(project);
  return stored.id;
}

/** Gives the request's id. `db` must be connected with WARMING_TERMS. */
export async function requestWarms(
  asking: Waking & { db: Postgres },
  project: string,
  options: WarmOptions,
): Promise<string> {
  const { host, db } = asking;
  const now = host.now();
  const settings = await readWarmingSettings(db);
  if (!settings.WARMING_ENABLED) throw new InputError("Warming is off. Set WARMING_ENABLED to true.", 403);
  await checkProject(db, project, settings);
  if (options.force) await noteChange(db, project, now);

  const room = await readRoom(db, requestedPass(now), project, settings);
  checkRoom(room, settings, now, options.force ? " Its earlier results are still marked as out of date." : "");
  const id = await storeRequest(db, project, options, settings, now);
  await post(asking, { until: requestedPass(now).ends_at });
  return id;
}

const unplanned = z.object({
  id: z.string(),
  project_id: z.string(),
  force: z.boolean(),
  limit: z.number(),
  calls: z.number(),
  /** Different each time that a request is planned. It keeps the positions of the pass's warms apart (see TURNS). */
  turn: z.number(),
});
export type UnplannedRequest = z.infer<typeof unplanned>;

/** Oldest first. */
export function readUnplanned(db: Postgres, pass: string, count: number): Promise<UnplannedRequest[]> {
  return db.rows(
    unplanned,
    sql`
      select id, project_id, force, most_warms as limit, calls, nextval('warm_request_turns')::int as turn from (
        select * from warm_requests where pass_id = ${pass} and planned_calls < calls order by requested_at limit ${count}) oldest`,
  );
}

/**
 * More calls may have joined the request while it was being planned. A forced plan covers those too, since none of its
 * warms has been sent yet, unless they raised the limit. Otherwise the request stays unplanned, and keeps its `force`.
 */
export async function markRequestPlanned(
  db: Postgres,
  pass: string,
  { id, calls, force, limit }: UnplannedRequest,
  hitsSeen: boolean,
): Promise<void> {
  const covered = sql`case when ${force} and most_warms = ${limit} then calls else ${calls} end`;
  await db.inTurn(
    z.unknown(),
    sql`update warm_requests set planned_calls = ${covered}, force = force and calls > ${covered} where id = ${id}`,
    // The column `shapes` counts warms.
    sql`update warm_passes set shapes = (select count(*) from warms where pass_id = ${pass}), hits_seen = ${hitsSeen} where id = ${pass}`,
  );
}
