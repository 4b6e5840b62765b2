// How much of an hour's limits is left for the warms that the application asks for.

import sql from "sql-template-tag";
import * as z from "zod";
import type { Postgres } from "../../runtime/postgres.ts";
import { HOUR, plus, SECOND } from "../../runtime/time.ts";
import type { WarmingSettings } from "../settings.ts";
import type { NewPass, OpenPass } from "./passes.ts";
import { HAS_WAITING } from "./passes.ts";
import type { PlannedWarm } from "./plan.ts";

/** Of the requested warms' budget, one project may use this much. */
const PROJECT_SHARE = 0.1;

/** What is neither spent nor queued. Times are in milliseconds. */
export interface Room {
  ms: number;
  projectMs: number;
  requests: number;
  /** The estimate of the project's costliest warm in this hour, or 0 if it has had none. */
  largestWarmMs: number;
}

const used = z.object({ ms: z.number(), project_ms: z.number(), largest_ms: z.number(), requests: z.number() });

/** `pass` is an hour's pass of requested warms, which need not be stored yet. */
export async function readRoom(
  db: Postgres,
  pass: Pick<NewPass, "id" | "time">,
  project: string,
  { BUDGET_SECONDS, MAX_REQUESTS }: WarmingSettings,
): Promise<Room> {
  // An hourly pass may have too many warms to count at each request. Until it is done, it is taken to need one
  // HTTP request for each of its warms, whose number is in the column `shapes`.
  const spentOrQueued = sql`case
    when stopped is not null or limit_reached or not ${HAS_WAITING} then requests
    when requested then requests + (select count(*) from warms where pass_id = ${pass.id} and outcome is null)
    else greatest(requests, shapes) end`;
  const [found] = await db.rows(
    used,
    sql`
      select
        (select coalesce(sum(spent_ms), 0) from warm_passes where id = ${pass.id})
          + (select coalesce(sum(cost_ms), 0) from warms where pass_id = ${pass.id} and outcome is null) as ms,
        coalesce(sum(case when outcome is null then cost_ms else ms end), 0)::float8 as project_ms,
        coalesce(max(cost_ms) filter (where outcome is null or ms is not null), 0) as largest_ms,
        (select coalesce(sum(${spentOrQueued}), 0)::float8 from warm_passes pass
          where started_at >= ${pass.time} and started_at < ${plus(pass.time, HOUR)}) as requests
      from warms where request_id = any(array(select id from warm_requests where project_id = ${project} and pass_id = ${pass.id}))`,
  );
  const { ms, project_ms, largest_ms, requests } = found as z.infer<typeof used>;
  const budget = BUDGET_SECONDS * SECOND;
  return {
    ms: budget - ms,
    projectMs: PROJECT_SHARE * budget - project_ms,
    requests: MAX_REQUESTS ? MAX_REQUESTS - requests : Infinity,
    largestWarmMs: largest_ms,
  };
}

/** The projects that have warms waiting in a pass of requested warms, though they have used their share of the budget. */
export async function readOverspent(db: Postgres, pass: OpenPass): Promise<Set<string>> {
  const rows = await db.rows(
    z.object({ project_id: z.string() }),
    sql`
      select project_id from warms where pass_id = ${pass.id} group by project_id
      having bool_or(outcome is null) and sum(ms) filter (where outcome is not null) >= ${PROJECT_SHARE * pass.budget_ms}::float8`,
  );
  return new Set(rows.map(({ project_id }) => project_id));
}

/** Undefined if a request can be accepted. For that, the project's share must have room for its costliest warm so far. */
export function whyNoRoom(
  { ms, projectMs, requests, largestWarmMs }: Room,
  settings: WarmingSettings,
): string | undefined {
  const { MAX_REQUESTS, BUDGET_SECONDS } = settings;
  if (requests <= 0) return `This hour's warms have reached MAX_REQUESTS (${MAX_REQUESTS}).`;
  if (ms <= 0) return `This hour's requested warms have reached BUDGET_SECONDS (${BUDGET_SECONDS}).`;
  if (projectMs <= 0 || projectMs < largestWarmMs)
    return `This project's requested warms have reached their tenth of this hour's BUDGET_SECONDS (${BUDGET_SECONDS}).`;
  return undefined;
}

/**
 * Marks the warms of an accepted request that do not fit. The first is exempt from the project's share, so that an accepted
 * request leads to a warm even if that costs more than the share, or earlier warms have overrun their estimates.
 */
export function fitInto<Warm extends PlannedWarm>(room: Room, warms: Warm[]): Warm[] {
  let [ms, requests] = [Math.min(room.ms, room.projectMs), room.requests];
  return warms.map((warm, place) => {
    const fits = requests > 0 && (place === 0 ? room.ms > 0 : warm.cost_ms <= ms);
    if (fits) [ms, requests] = [ms - warm.cost_ms, requests - 1];
    return { ...warm, fate: fits ? "fits" : "over_budget" };
  });
}
