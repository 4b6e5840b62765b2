// Missed warms, from a user's miss to the alarm and the commands.
import sql from "sql-template-tag";
import { expect, test } from "vitest";
import { asksBehind, CACHES } from "../../../test/judge/caches.ts";
import { DAY } from "../../../test/judge/fleet.ts";
import { forerunner } from "../../../test/support/cli.ts";
import { FIRST_DAY, SILENT_PROFILE } from "../../../test/support/judged.ts";
import { startLive } from "../../../test/support/live.ts";
import { range } from "../../../test/support/random.ts";
import { useWorld } from "../../../test/support/use-world.ts";
import { passProbes } from "../../doctor/passes.ts";
import { HOUR } from "../../runtime/time.ts";
import { KIND } from "../ingest/demand.ts";
import { missesAmong, readLatelyMissed, wasMissed } from "./missed.ts";
import { readPasses } from "./totals.ts";

const world = await useWorld();
const MORNING = FIRST_DAY + 14 * DAY + 8 * 3600;

async function expectAlarm(name: keyof typeof CACHES, hits: string) {
  const asks = asksBehind(CACHES[name], { seed: "missed", projects: 40, start: FIRST_DAY, days: 15, zones: [0] });
  await using live = await startLive(world, asks, { ...CACHES[name].application, hits }, MORNING, SILENT_PROFILE);
  await live.runUntil(MORNING + 8 * 3600, () => world.metrics.WarmsMissed > 0);

  const [last] = await readPasses(world.db, world.time, { limit: 1 });
  expect([world.metrics.WarmsMissed, last.warmed > 0]).toEqual([1, true]);
  expect(await passProbes(world.host)[1].run()).toMatchObject({
    status: "fail",
    fix: expect.stringContaining("each user"),
  });
  const { missed, payoff } = (await forerunner(["status", "--json"], world.commandEnv())).json();
  expect(missed).toEqual({
    seconds: expect.any(Number),
    forecast_seconds: expect.closeTo(payoff.total.forecast.waiting_saved_seconds),
    share: expect.toSatisfy((share) => share >= 0.4 && share <= 1),
  });
  if (hits === "tagged")
    expect(payoff.total.measured.waiting_saved_seconds).toBeLessThan(missed.forecast_seconds / 100);
}

const ALARM = "behind a cache that is %s, with hits %s, the alarm fires in a morning, and warming goes on";
test.each([["one for each user", "tagged"]])(ALARM, expectAlarm);
test.each([["emptied at a quarter past", "unlogged"]])(ALARM, { tags: "slow" }, expectAlarm);

const WARM = { planned: MORNING, sent: MORNING, ms: 2000, cost_ms: 2000, life: 3600, clock: null, covered_until: 0 };
const { computed, hit, warm } = KIND;

test.each([
  ["a user's miss within its TTL", true, [[1800, computed]]],
  ["a computation that began before it was answered", false, [[3, computed]]],
  ["a miss as its TTL ends", false, [[3590, computed]]],
  ["a logged hit", false, [[600, hit]]],
  ["another warm of ours", false, [[900, warm]]],
  [
    "another warm of ours, and only then a miss",
    false,
    [
      [900, warm],
      [1800, computed],
    ],
  ],
])("a warm that is followed by %s is missed: %s", (_, isMissed, after) => {
  const rows = [[2, warm], ...after].map(([seconds, kind]) => [MORNING + seconds, kind]);
  expect(wasMissed(WARM, { rows, moves: false })).toBe(isMissed);
});

test.each([
  ["29 expected reads, all missed", { projects: 29, missed: 29, tiles: 1 }, undefined],
  ["two dashboards of five", { projects: 5, missed: 2, tiles: 8 }, [0.4, false]],
  ["all of twelve dashboards", { projects: 12, missed: 12, tiles: 3 }, [1, true]],
  ["half of a large fleet's", { projects: 400, missed: 200, tiles: 3 }, [0.5, true]],
  ["a third of a large fleet's", { projects: 900, missed: 300, tiles: 3 }, [1 / 3, false]],
])("the share and the alarm for %s", async (_, { projects, missed, tiles }, expected) => {
  const warms = range(projects * tiles).map((n) => ({
    project_id: n % projects,
    cost_ms: 1000,
    missed: n % projects < missed,
  }));
  const payoff = {
    forecast_read: warms.length,
    forecast_saved_ms: 1000 * warms.length,
    missed: missesAmong(warms.filter((one) => one.missed)),
  };
  await world.db.run(sql`
    insert into warm_passes (id, started_at, ends_at, settled_at, payoff)
    values ('counted', ${world.time}, ${world.time}, ${world.time}, ${JSON.stringify(payoff)}),
      ('not by the forecast', ${world.time}, ${world.time}, ${world.time}, ${JSON.stringify({ ...payoff, missed: null })})`);
  const lately = await readLatelyMissed(world.db, world.time);
  expect(lately && [lately.missed.share, lately.isAlarming]).toEqual(expected);
  expect(await readLatelyMissed(world.db, new Date(world.ago(-24 * HOUR)))).toBeUndefined();
});
