import sql from "sql-template-tag";
import { expect, test } from "vitest";
import { simulate } from "../../../test/judge/cache.ts";
import { fleetAsks, inOrder } from "../../../test/judge/fleet.ts";
import { haveWarmed, select } from "../../../test/support/demand.ts";
import { asRows, FIRST_DAY } from "../../../test/support/judged.ts";
import { range } from "../../../test/support/random.ts";
import { usePasses } from "../../../test/support/use-passes.ts";
import { DAY } from "../../runtime/time.ts";
import { readObservation } from "../forecast/ttl/observation.ts";

const { world, application, pass } = await usePasses();
const WEB = { kind: "WebQ" };
const byForecast = (more = {}) => world.set({ WEB_ANALYTICS_WARMING_MIN_CHANCE: 0.05, ...more });
const selected = async () => (await select(world, { refresh: true })).map(({ project_id }) => project_id);
const askedAgo = (project: string, days: number, count = 2, tags = {}) =>
  world.runs(project, WEB, count, { at: world.ago(days * DAY), ...tags });

test("a daily visitor whose requests have been hidden for three weeks is still warmed, also once the log and Redis are emptied", {
  tags: "slow",
}, async () => {
  const morning = (day: number, hour: number) => ({
    at: FIRST_DAY + day * 86_400 + hour * 3600,
    project: "daily",
    query: WEB,
  });
  const visits = range(35).map((day) => ({ ...morning(day, 9.3 + ((day * 7) % 10) / 20), ms: 3000 }));
  const warms = range(35)
    .slice(14)
    .map((day) => morning(day, 9.1));
  const others = fleetAsks({ seed: "memory", projects: 8, start: FIRST_DAY, days: 35, reloads: false });
  await world.addLog(asRows(simulate(inOrder([...visits, ...others]), { ttl: 21_600 }, warms).log));
  await byForecast({ WEB_ANALYTICS_WARMING_FRESH_SECONDS: null });
  application.logsAtOnce = false;

  /** No pass knows of the one before. */
  async function isWarmedNextMorning() {
    await world.redis.command("FLUSHDB");
    await world.db.run(sql`truncate warm_passes, warm_variants cascade`);
    application.requests = [];
    world.time = new Date(morning(35, 8).at * 1000);
    await haveWarmed(world);
    await world.fire("selector");
    await pass();
    return application.requests.some(({ project }) => project === "daily");
  }
  expect(await isWarmedNextMorning()).toBe(true);
  await world.clickhouse("TRUNCATE TABLE query_log");
  expect(await isWarmedNextMorning()).toBe(true);
  await world.db.run(sql`delete from demand_days where day < ${FIRST_DAY / 86_400 + 21}`);
  expect(await isWarmedNextMorning()).toBe(false);
});

test("it remembers for 8 weeks, but not before any warming, at MIN_CHANCE 0 or with logged hits", async () => {
  await world.addLog(
    askedAgo("new", 1),
    askedAgo("old", 55.9, 3),
    askedAgo("gone", 56.1),
    askedAgo("old", 20, 9, { cache_hit: true }),
  );
  await byForecast();
  expect(await selected()).toEqual(["new"]);
  await haveWarmed(world);
  expect(await selected()).toEqual(["new", "old"]);
  // Hits from before the lookback do not make it a fleet that logs them.
  expect((await readObservation(world.db)).logs_hits).toBe(false);

  await world.set({ WEB_ANALYTICS_WARMING_MIN_CHANCE: 0 });
  expect(await select(world)).toMatchObject([{ project_id: "new" }]);
  await byForecast();
  await world.addLog(askedAgo("new", 0.5, 5, { cache_hit: true }));
  await selected();
  expect(await selected()).toEqual(["new"]);
});

test("under MAX_SHAPES, what was asked for or warmed within the lookback goes before what is only remembered", async () => {
  const ourWarm = askedAgo("warmed", 1, 1, { request_name: "forerunner" });
  await world.addLog(askedAgo("remembered", 20, 50), askedAgo("warmed", 20, 3), ourWarm, askedAgo("asked", 1));
  await byForecast({ WEB_ANALYTICS_WARMING_MAX_SHAPES: 2 });
  await haveWarmed(world);
  expect(await selected()).toEqual(["warmed", "asked"]);
});
