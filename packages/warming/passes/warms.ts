// Stores a pass's warms, and sets the order in which warmers take them.

import sql, { type Sql } from "sql-template-tag";
import * as z from "zod";
import { inBatches } from "../../runtime/batches.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import type { PlannedWarm } from "./choose-warms.ts";
import type { PassPlan } from "./passes.ts";

/** Gives their projects. If the pass's rule fired twice, whichever planner comes second adds nothing. */
export async function storeWarms(db: Postgres, pass: string, warms: AsyncIterable<PlannedWarm>): Promise<string[]> {
  const projects = new Set<string>();
  for await (const batch of inBatches(warms, { bytes: 2_000_000, size: ({ query }) => query.length + 200 })) {
    for (const { project_id } of batch) projects.add(project_id);
    await db.inTurn(
      z.unknown(),
      sql`
        insert into warms (pass_id, project_id, variant_id, query, chance, cost_ms, worth, force, covered_until)
        select pass.id, w.project_id, w.variant_id, w.query, w.chance, w.cost_ms, ${worthIn(sql`pass.rate_limited`)}, w.force, w.covered_until
        from json_populate_recordset(null::warms, ${JSON.stringify(batch)}) w, warm_passes pass
        where pass.id = ${pass} and pass.shapes is null and not exists (select from deleted_projects d where d.project_id = w.project_id)
        on conflict do nothing`,
    );
  }
  return [...projects];
}

/** When requests are what is scarce, and not query time, the best warm is the one that saves the most waiting. */
function worthIn(rateLimited: Sql): Sql {
  return sql`w.worth * case when ${rateLimited} then w.cost_ms else 1 end`;
}

/** The worth of the best warm that the row `p` of `warm_projects` has waiting. */
export const BEST = sql`(select max(worth) from warms w where w.pass_id = p.pass_id and w.project_id = p.project_id and w.outcome is null)`;

interface Opening {
  projects: string[];
  /** Seconds from now. */
  offsets: number[];
  backed_off: number;
  over_budget: number;
  hits_seen: boolean;
}

/** Lets warmers at the stored warms. Gives the time at which each project may start. */
export async function openPass(
  db: Postgres,
  { id, scheduled }: PassPlan,
  opening: Opening,
  now: Date,
): Promise<Date[]> {
  const { projects, offsets, backed_off, over_budget, hits_seen } = opening;
  const starts = await db.inTurn(
    z.object({ at: z.date() }),
    sql`
      insert into warm_projects as old (project_id, pass_id, busy_until, ready_at, best)
      select p.project_id, p.pass_id, ${now}, ${now}::timestamptz + make_interval(secs => coalesce(given.seconds, 0)), p.best
      from (select project_id, pass_id, max(worth) as best from warms where pass_id = ${id} group by 1, 2) p
      left join unnest(${projects}::text[], ${offsets}::int[]) as given(project_id, seconds) using (project_id)
      where exists (select from warm_passes where id = ${id} and shapes is null)
      on conflict (project_id) do update set pass_id = excluded.pass_id, best = excluded.best, fortunes = null,
        ready_at = greatest(excluded.ready_at, case when ${scheduled}::boolean and (old.fortunes -> 'succeeded') is distinct from 'true' then old.ready_at end)`,
    sql`
      update warm_passes set backed_off = ${backed_off}, over_budget = ${over_budget}, hits_seen = ${hits_seen},
        shapes = project_gone + ${backed_off + over_budget} + (select count(*) from warms where pass_id = ${id})
      where id = ${id} and shapes is null`,
    sql`select ready_at as at from warm_projects join warm_passes on id = pass_id where id = ${id} and best is not null and ready_at < ends_at order by 1`,
  );
  return starts.map(({ at }) => at);
}

/** No project is claimed until then. The first sign of a limit on the whole key also puts the waiting warms in a new order. */
export async function pausePass(db: Postgres, pass: string, until: Date, rateLimited: boolean): Promise<void> {
  const isNews = sql`${rateLimited}::boolean and exists (select from warm_passes where id = ${pass} and not rate_limited)`;
  await db.inTurn(
    z.unknown(),
    sql`update warms w set worth = ${worthIn(sql`true`)} where ${isNews} and w.pass_id = ${pass} and w.outcome is null`,
    sql`update warm_projects p set best = ${BEST} where ${isNews} and p.pass_id = ${pass}`,
    sql`update warm_passes set paused_until = greatest(paused_until, ${until}), rate_limited = rate_limited or ${rateLimited}::boolean where id = ${pass}`,
  );
}
