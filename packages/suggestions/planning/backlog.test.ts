import * as fc from "fast-check";
import { expect, test } from "vitest";
import { range } from "../../../test/support/random.ts";
import { useWorld } from "../../../test/support/use-world.ts";
import { DAY, HOUR } from "../../runtime/time.ts";
import { checkChanges, fixSettings } from "../../settings/settings.ts";
import { readBacklog, shortfallOf } from "./backlog.ts";

const world = await useWorld();
const DEFAULTS = fixSettings({}).settings;
const fleet = (eligible: number, quiet_share: number, usual_cost_usd = null) => ({
  eligible,
  quiet_share,
  usual_cost_usd,
});

test("a busy project among dead ones gets its turn, though ticks are too few", async () => {
  await world.addProjects("dead-1", "dead-2", "busy");
  await world.addEvents(range(6000).map((n) => ["busy", world.ago((300 - n) * HOUR), ""]));
  await world.enable({ max_children_per_tick: 1 });
  const turns = [];
  for (const _ of range(6)) {
    turns.push(await world.tick(["check", "scan"]));
    world.advance(8 * DAY);
  }
  expect(turns.flat().filter((turn) => turn === "busy scan").length).toBeGreaterThanOrEqual(3);
});

test("the backlog is counted, and its age is a metric", async () => {
  await world.addProjects("a", "b", "c", "d", { id: "unapproved", ai_approved: false });
  await world.addEvents(world.activity("b", 120, 4));
  const settings = await world.enable({ max_children_per_tick: 1 });
  await world.tick(["check", "scan"]);
  world.advance(9 * DAY);
  expect(await readBacklog(world.db, settings, world.time)).toMatchObject({
    eligible: 4,
    overdue: 4,
    never_requested: 2,
    longest_overdue_hours: 48,
    quiet_share: 0.5,
  });
  await world.tick();
  expect(world.metrics.HoursOverdue).toBe(48);
});

test.each([
  [fleet(3000, 0.2), {}, undefined],
  [fleet(20_000, 0.7), { max_children_per_tick: 0 }, undefined],
  [fleet(20_000, 0.7), {}, { max_children_per_tick: 32, overselect_factor: 4 }],
  [fleet(20_000, 0), {}, { max_children_per_tick: 66 }],
  [fleet(20_000, 1), {}, { overselect_factor: 10 }],
  [fleet(1_000_000, 0.5), {}, { max_children_per_tick: 485, overselect_factor: 10, refresh_days: 26 }],
  [fleet(700, 0, 0.5), { daily_budget_usd: 10 }, { daily_budget_usd: 56 }],
])("%j under %j is told to raise %j", (backlog, changes, raise) => {
  expect(shortfallOf(backlog, { ...DEFAULTS, ...changes })?.raise).toEqual(raise);
});

test("the advice is a valid write, after which there is no more", async () => {
  const fleets = fc.tuple(
    fc.nat(1_500_000),
    fc.nat(100),
    fc.integer({ min: 1, max: 500 }),
    fc.integer({ min: 1, max: 10 }),
    fc.nat(50),
  );
  await fc.assert(
    fc.property(fleets, ([size, quiet, max_children_per_tick, overselect_factor, daily_budget_usd]) => {
      const backlog = fleet(size, quiet / 100, 0.3);
      const settings = { ...DEFAULTS, max_children_per_tick, overselect_factor, daily_budget_usd };
      const raised = checkChanges(settings, shortfallOf(backlog, settings)?.raise ?? {});
      expect(shortfallOf(backlog, { ...settings, ...raised })).toBeUndefined();
    }),
    { seed: 1 },
  );
});
