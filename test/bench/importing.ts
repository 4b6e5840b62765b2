// The longest that an import of 1,000,000 projects delays other work, if all are new, 1% have changed, or all have changed.
import { deepStrictEqual } from "node:assert";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import sql from "sql-template-tag";
import { HOUR } from "../../packages/runtime/time.ts";
import { connectDecider, sendOwed } from "../../packages/suggestions/outcomes/outbox.ts";
import { manualPass } from "../../packages/warming/send/passes.ts";
import { connectWarmPlanner, planPass } from "../../packages/warming/send/warm-planner.ts";
import { HOURLY, startApplication } from "../support/application.ts";
import { select } from "../support/demand.ts";
import { spawnForerunner } from "../support/processes.ts";
import { range } from "../support/random.ts";
import type { World } from "../support/world.ts";
import { row, timed } from "./measure.ts";

const PROJECTS = 1_000_000;

/** `projects import` in its own process, while API calls, checks and warms go on. A tenth of the projects are children. */
export async function importing(world: World) {
  const dir = mkdtempSync(join(tmpdir(), "forerunner-"));
  const application = await startApplication(world);
  world.configure(application.env);
  await world.addProjects(...range(1000).map((n) => `own-${n}`));
  // Statistics that show no children can mislead Postgres into a slow plan for the import. Autovacuum may gather them at any
  // time, so gather them now, and every run meets that case.
  await world.db.run(sql`analyze projects`);
  await world.enable({ ...HOURLY, max_children_per_tick: 500, eligibility_tier: 0 });
  await world.addLog(...range(2).map((n) => world.runs(n + 1, { kind: "WebQ" }, 2)));
  await world.set({ WEB_ANALYTICS_WARMING_SELECTION_TTL_SECONDS: 604_800 });
  await select(world);
  application.logsAtOnce = false;
  const nameOf = async (id: number) =>
    (await world.rows(sql`select name from projects where id = ${String(id)}`))[0]?.name;

  /** Gives the import's outcome, and the longest that any one piece of other work took meanwhile. */
  async function importWhileBusy(name: (id: number) => string, last = "") {
    const lines = range(PROJECTS).map((id) => `${id},${name(id)},${id % 10 === 9 ? id - 1 : ""},true`);
    writeFileSync(join(dir, "projects.csv"), ["id,name,parent_id,ai_approved", ...lines, last].join("\n"));
    await world.db.run(sql`delete from ticks`);
    await world.db.run(sql`
      with tick as (insert into ticks (id, time, scheduled, settings) values ('bench', ${world.time}, false, '{}'))
      insert into requests (project_id, tick_id, tier, triggered_by, state, opened_at, send_owed)
      select id, 'bench', 4, 'schedule', 'checking', ${world.time}, true from projects where id >= 'own-'`);
    await sendOwed(world.db, connectDecider(world.host), sql`true`);
    world.advance(HOUR);

    let done = false;
    const keepDoing = async (work: () => Promise<unknown>) => {
      let longest = 0;
      for (; !done; await sleep(100)) {
        const { result, ms } = await timed(work);
        if (!result) throw new Error("The other work ran out, or failed.");
        longest = Math.max(longest, ms);
      }
      return longest;
    };
    const [{ result, ms }, ...delays] = await Promise.all([
      timed(() => spawnForerunner(["projects", "import", join(dir, "projects.csv")], world.host.env)).finally(
        () => (done = true),
      ),
      keepDoing(
        async () =>
          (await world.api("PUT", "/projects", [{ id: "own-0", name: String(performance.now()) }])).status === 200,
      ),
      keepDoing(async () => (await world.api("POST", "/projects/own-1/suggestions/stale")).status === 204),
      keepDoing(() => world.deliver("check")),
      keepDoing(async () => {
        await planPass(connectWarmPlanner(world.host), manualPass(world.time, "whole"), () => HOUR);
        return world.deliver("warm");
      }),
    ]);
    for (const queue of ["check", "warm"] as const) await world.stack.queues.call("PurgeQueue", queue);
    return { status: result.status, note: `the import took ${Math.round(ms / 1000)} s`, delay: Math.max(...delays) };
  }

  const first = await importWhileBusy((id) => `Project ${id}`);
  const renamed = (id: number) => (id % 100 ? `Project ${id}` : `Renamed ${id}`);
  const refused = await importWhileBusy(renamed, "orphan,,nobody,true");
  deepStrictEqual([first.status, refused.status, await nameOf(100)], [0, 2, "Project 100"]);
  const few = await importWhileBusy(renamed);
  deepStrictEqual([few.status, await nameOf(100)], [0, "Renamed 100"]);
  const all = await importWhileBusy((id) => `Again ${id}`);
  await application.close();
  rmSync(dir, { recursive: true });
  const unit = "ms, the longest call, check or small warm pass";
  return [
    row("importing: 1% changed", unit, few.delay, 2000, 1, few.note),
    row("importing: all new", unit, first.delay, 2000, undefined, first.note),
    row("importing: all changed", unit, all.delay, 2000, undefined, all.note),
  ];
}
