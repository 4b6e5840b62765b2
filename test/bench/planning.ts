import sql from "sql-template-tag";
import { DAY } from "../../packages/runtime/time.ts";
import { readSettings } from "../../packages/settings/store.ts";
import { planTick, scheduledTick } from "../../packages/suggestions/planning/planner.ts";
import { range } from "../support/random.ts";
import type { World } from "../support/world.ts";
import { median, peakMemory, race, row, timed } from "./measure.ts";

/** A tenth are children, four in five are approved, a third are set up, and half have been scanned in the last 9 days. */
async function addProjects(world: World, from: number, to: number) {
  await world.db.run(sql`
    insert into projects (id, parent_id, ai_approved, set_up, last_engaged_at, last_member_login_at, status, last_requested_at, generated_at)
    select n::text, case when n % 10 = 0 then (n - 1)::text end, h % 5 > 0, h % 3 = 0,
      now - h % 5000000 * interval '1 second', now - h % 7000000 * interval '1 second', case when scanned is not null then 'fresh' end, scanned, scanned
    from generate_series(${from}::int, ${to}::int) n, lateral (select abs(hashint4(n)::bigint) as h, ${world.time}::timestamptz as now) a,
      lateral (select case when h % 2 = 0 then now - h % 777600 * interval '1 second' end as scanned) b`);
  await world.db.run(sql`analyze projects`);
}

/** Loads every project, in pages that fit Neon's 64 MB an answer, and picks in the process. */
async function loadAndSort(world: World, count: number) {
  const pool = [];
  for (let page = [{ id: "" }]; page.length; ) {
    page = await world.rows(sql`
      select id, parent_id, ai_approved, ingested_event, set_up, last_engaged_at, last_member_login_at, last_requested_at, generated_at
      from projects where id > ${page.at(-1).id} order by id limit 100000`);
    for (const project of page) pool.push(project);
  }
  const children = Map.groupBy(pool, (project) => project.parent_id);
  const since = world.ago(30 * DAY);
  return pool
    .filter((p) => !p.parent_id && p.ai_approved && Number(p.last_requested_at) <= world.ago(7 * DAY))
    .map((p) => {
      const family = [p, ...(children.get(p.id) ?? [])];
      const engaged = Math.max(...family.map((member) => Number(member.last_engaged_at)));
      const tier = family.some((member) => member.set_up)
        ? engaged >= since
          ? 1
          : 2
        : p.last_member_login_at >= since
          ? 3
          : 4;
      return {
        id: p.id,
        tier,
        engaged,
        requested: Number(p.last_requested_at),
      };
    })
    .sort((a, b) => a.tier - b.tier || a.requested - b.requested || b.engaged - a.engaged || (a.id < b.id ? -1 : 1))
    .slice(0, count)
    .map(({ id }) => id);
}

export async function planning(world: World) {
  await world.enable({ max_children_per_tick: 500 });
  const settings = await readSettings(world.db);
  const plan = async () => {
    await world.db.run(sql`delete from ticks`);
    await planTick(world.db, scheduledTick(world.time), settings, world.time);
    return (await world.rows(sql`select project_id from requests order by position`)).map(
      (request) => request.project_id,
    );
  };
  await addProjects(world, 1, 100_000);
  const small = median(await Array.fromAsync(range(5), async () => (await timed(plan)).ms));
  await addProjects(world, 100_001, 1_000_000);
  const [ours, baseline] = await race(3, plan, () => loadAndSort(world, 1000));
  await world.db.run(sql`delete from ticks`);
  return [
    row("planning", "ms", ours, baseline, 10, "the same 1,000 candidates among 1,000,000 projects"),
    row("planning: growth", "times the cost at 100,000", ours / small, 12, 1, `${Math.round(small)} ms at 100,000`),
    row("planning: memory", "MB", await peakMemory(world, "planner", {}), 256, 1, "the planner's own process"),
  ];
}
