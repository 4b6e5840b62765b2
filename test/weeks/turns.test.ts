// Days of ticks over a large fleet, through the real planning. One statement stands in for each tick's checks.
import sql from "sql-template-tag";
import { expect, test } from "vitest";
import { DAY, HOUR, MINUTE } from "../../packages/runtime/time.ts";
import { readSettings } from "../../packages/settings/store.ts";
import { readBacklog, shortfallOf } from "../../packages/suggestions/planning/backlog.ts";
import { planTick, scheduledTick } from "../../packages/suggestions/planning/planner.ts";
import { range } from "../support/random.ts";
import { usePostgres } from "../support/use-postgres.ts";

const postgres = await usePostgres();

/** Runs the ticks of some days. Each walks its candidates until the cap is forwarded, as the checkers do. */
async function tickFor(days: number) {
  const settings = await readSettings(postgres.db);
  for (const _ of range(days * 48)) {
    postgres.advance(30 * MINUTE);
    await planTick(postgres.db, scheduledTick(postgres.time), settings, postgres.time);
    await postgres.db.run(sql`
      with walked as (delete from requests returning project_id, position, project_id::int % 10 >= 7 as active),
      reached as (select *, count(*) filter (where active) over (order by position) - active::int as before from walked)
      update projects p set last_requested_at = ${postgres.time}, status = case when active then 'fresh' else 'low_activity' end,
        generated_at = case when active then ${postgres.time}::timestamptz end
      from reached where p.id = project_id and before < ${settings.max_children_per_tick}`);
  }
}

const unreachedFor = async (ms: number) =>
  (
    await postgres.rows(
      sql`select from projects where coalesce(last_requested_at < ${new Date(postgres.ago(ms))}, true)`,
    )
  ).length;

test("three times the projects that ticks keep up with, 70% quiet: all get their turns at the default cap, and within refresh_days as advised", async () => {
  await postgres.db.run(sql`insert into projects (id, ai_approved) select n, true from generate_series(1, 2850) n`);
  const settings = await postgres.enable({ refresh_days: 1 });
  for (const _ of range(2)) {
    await tickFor(3);
    expect(await unreachedFor(3 * DAY)).toBe(0);
  }
  const { raise, round_days } = shortfallOf(await readBacklog(postgres.db, settings, postgres.time), settings);
  expect(Math.ceil(round_days)).toBe(3);
  await postgres.set(raise);
  for (const _ of range(2)) {
    await tickFor(1);
    expect(await unreachedFor(DAY + HOUR)).toBe(0);
  }
});
