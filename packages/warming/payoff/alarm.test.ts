// Missed warms, from a user's miss to the alarm and the commands.
import sql from "sql-template-tag";
import { expect, test } from "vitest";
import { asksBehind, CACHES } from "../../../test/judge/caches.ts";
import { DAY } from "../../../test/judge/fleet.ts";
import { forerunner } from "../../../test/support/cli.ts";
import { FIRST_DAY, SILENT_PROFILE } from "../../../test/support/judged.ts";
import { startLive } from "../../../test/support/live.ts";
import { useWorld } from "../../../test/support/use-world.ts";
import { passProbes } from "../../doctor/passes.ts";
import { readLatelyMissed } from "./missed.ts";
import { payoffNote, readPayoff } from "./payoff.ts";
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

test("the alarm fires for 4 tenants that miss every warm, though no single day has enough reads to tell", async () => {
  const missed = { ms: 20_000, squares: 4 * 5000 ** 2 };
  const payoff = { warms: 20, spent_ms: 20_000, forecast_read: 20, forecast_saved_ms: 20_000, counted: null, missed };
  async function alarmsAfterADay() {
    world.advance(DAY * 1000);
    await world.db.run(sql`
      insert into warm_passes (id, started_at, ends_at, closed, settled_at, payoff)
      values (gen_random_uuid(), ${world.time}, ${world.time}, true, ${world.time}, ${JSON.stringify(payoff)})`);
    await world.fire("warmPlanner");
    return world.metrics.WarmsMissed ?? 0;
  }
  expect(await alarmsAfterADay()).toBe(0);
  expect(await alarmsAfterADay()).toBe(1);
});

test("payoffs that earlier releases stored still show, and only those with misses count towards the alarm", async () => {
  const sums = { warms: 60, spent_ms: 60_000, forecast_read: 40, forecast_saved_ms: 40_000 };
  const counted = { read: 30, saved_ms: 30_000 };
  for (const [id, payoff] of [
    { ...sums, counted },
    { ...sums, counted, missed: null },
    { ...sums, counted, missed: { ms: 36_000, squares: 36 * 1000 ** 2 } },
  ].entries()) {
    await world.db.run(sql`
      insert into warm_passes (id, started_at, ends_at, settled_at, payoff)
      values (${String(id)}, ${world.time}, ${world.time}, ${payoff.missed === undefined ? null : world.time}, ${JSON.stringify(payoff)})`);
  }
  expect(payoffNote(await readPayoff(world.db, 7, world.time))).toMatch(
    /^Warming has saved users .* hits in the log\./,
  );
  expect(await readLatelyMissed(world.db, world.time)).toMatchObject({
    missed: { seconds: 36, forecast_seconds: 40, share: 0.9 },
    isAlarming: true,
  });
});
