// The time and memory that planning one tick takes among 1,000,000 projects.
import { equal } from "node:assert";
import sql from "sql-template-tag";
import { readSettings } from "../../packages/settings/store.ts";
import { planTick, scheduledTick } from "../../packages/suggestions/planning/planner.ts";
import type { World } from "../support/world.ts";
import { medianMs, peakMemory, row } from "./measure.ts";

/** A tenth are children, four in five are approved, a third are set up, and half have been scanned in the last 9 days. */
async function addProjects(world: World, from: number, to: number) {
  await world.db.run(sql`
    insert into projects (id, parent_id, ai_approved, set_up, last_engaged_at, last_member_login_at, status, last_requested_at, generated_at, last_seen_at)
    select n::text, case when n % 10 = 0 then (n - 1)::text end, h % 5 > 0, h % 3 = 0,
      now - h % 5000000 * interval '1 second', now - h % 7000000 * interval '1 second', case when scanned is not null then 'fresh' end, scanned, scanned,
      now - h % 600000 * interval '1 second'
    from generate_series(${from}::int, ${to}::int) n, lateral (select abs(hashint4(n)::bigint) as h, ${world.time}::timestamptz as now) a,
      lateral (select case when h % 2 = 0 then now - h % 777600 * interval '1 second' end as scanned) b`);
  await world.db.run(sql`analyze projects`);
}

export async function planning(world: World) {
  await world.enable({ max_children_per_tick: 500, unchanged_refresh_days: 28, unseen_after_days: 3 });
  await world.db.run(sql`insert into views (first_at, last_at) values (${new Date(0)}, ${world.time})`);
  const settings = await readSettings(world.db);
  const plan = async () => {
    await world.db.run(sql`delete from ticks`);
    equal(await planTick(world.db, scheduledTick(world.time), settings, world.time), 1000);
  };
  await addProjects(world, 1, 100_000);
  const small = await medianMs(5, plan);
  await addProjects(world, 100_001, 1_000_000);
  const ours = await medianMs(5, plan);
  await world.db.run(sql`delete from ticks`);
  return [
    row("planning", "ms", ours, null, undefined, "1,000 candidates among 1,000,000 projects"),
    row("planning: growth", "times the cost at 100,000", ours / small, 12, 1, `${Math.round(small)} ms at 100,000`),
    row("planning: memory", "MB", await peakMemory(world, "planner", {}), 256, 1, "the planner's own process"),
  ];
}
