import { expect, test } from "vitest";
import { asLoggedVariants } from "../../../test/support/habits.ts";
import { range } from "../../../test/support/random.ts";
import { useWorld } from "../../../test/support/use-world.ts";
import { readTrace } from "../../warming/ingest/trace.ts";
import { causeOfNoSaving } from "../../warming/replay/cause.ts";
import { leftOutByLimits } from "../../warming/replay/left-out.ts";
import { adviseOnWarming } from "./advice.ts";

const world = await useWorld();
const FORECAST = [
  [0, 0.88, 40],
  [0.02, 0.68, 9],
  [0.05, 0.58, 4.2],
  [0.1, 0.45, 2],
];

async function advise(changes = {}, curve = FORECAST, over_budget = 0, too_fast_share = 0) {
  const settings = await world.set({ WEB_ANALYTICS_WARMING_ENABLED: true, ...changes });
  const policies = curve.map(([min_chance, waiting_saved, cost]) => ({
    min_chance,
    waiting_saved,
    cost,
    warm_hours: cost,
    warms: 100,
    over_budget,
    in_force: min_chance === settings.MIN_CHANCE,
  }));
  return adviseOnWarming(
    { policies, cause: null, too_fast_share, fit: null, lives: [], cache: { life_seconds: 3600 } },
    await leftOutByLimits(
      await readTrace(await world.reader(), [world.ago(14 * 86_400_000) / 1000, world.time / 1000]),
      settings,
    ),
    settings,
    true,
  );
}

test.each([
  [{ WEB_ANALYTICS_WARMING_MAX_SHAPES_PER_PROJECT: 5 }, "5 query shapes a project"],
  [{ WEB_ANALYTICS_WARMING_MAX_SHAPES: 5 }, "5 query shapes in all"],
  [
    { WEB_ANALYTICS_WARMING_MAX_SHAPES_PER_PROJECT: 5, WEB_ANALYTICS_WARMING_MAX_SHAPES: 6 },
    "5 query shapes a project",
  ],
])("under %j the limit that binds is named, and the command lifts it", async (limits, named) => {
  await world.addLog(...range(20).map((n) => world.runs(7, { kind: "WebQ", n }, 2)));
  const { text, set } = await advise(limits);
  expect(text).toMatch(new RegExp(`${named}.* 75% of users' requests`));
  expect(await advise(set)).toEqual({ text: expect.stringMatching(/^Change nothing/) });
});

test("MIN_QUERY_COUNT and MIN_WAIT_MS are named where they leave out much, and a raised minimum is advised against", async () => {
  await world.addLog(world.runs(7, { kind: "WebQ" }, 3), world.runs(7, { kind: "WebOnce" }, 1));
  expect((await advise({}, FORECAST, 0, 0.4)).text).toMatch(
    /MIN_QUERY_COUNT leaves out 25%.*MIN_WAIT_MS leaves out 40%/,
  );
  expect(await advise({ WEB_ANALYTICS_WARMING_MIN_QUERY_COUNT: 4 })).toMatchObject({
    text: expect.stringContaining("100% of users' requests"),
    set: { WEB_ANALYTICS_WARMING_MIN_QUERY_COUNT: 2 },
  });
});

test.each([
  ["hourly warming", { WEB_ANALYTICS_WARMING_MIN_CHANCE: 0 }, FORECAST, 0, { WEB_ANALYTICS_WARMING_MIN_CHANCE: 0.05 }],
  [
    "a cheap step up",
    {},
    [
      [0.02, 0.8, 2],
      [0.05, 0.4, 1],
    ],
    0,
    { WEB_ANALYTICS_WARMING_MIN_CHANCE: 0.02 },
  ],
  [
    "warming that is off",
    { WEB_ANALYTICS_WARMING_ENABLED: false },
    FORECAST,
    0,
    { WEB_ANALYTICS_WARMING_ENABLED: true },
  ],
  ["a tight budget", {}, FORECAST, 50, { WEB_ANALYTICS_WARMING_BUDGET_SECONDS: 7200 }],
])("%s is worth a change", async (_, changes, curve, overBudget, set) => {
  expect((await advise(changes, curve, overBudget)).set).toEqual(set);
});

test.each([
  ["queries that are too fast", 3600, (n: number) => [0, n * 3600, 20], /under 200 ms/],
  ["queries that are never asked for again", 3600, (n: number) => [n, n * 3600, 2000], /not asked for again/],
  ["a TTL of minutes", 120, (n: number) => [0, n * 3600, 2000], /last only 2 minutes/],
  ["no cache", 0, (n: number) => [0, n * 3600, 2000], /Give it a cache first/],
])("where nothing is saved for %s, the cause is given in place of a setting", async (_, ttl, request, expected) => {
  const settings = await world.set({ WEB_ANALYTICS_WARMING_ENABLED: false });
  const log = asLoggedVariants(
    range(9)
      .map(request)
      .map(([n, time, ms]) => ({ project: "p", query: { n }, time, ms })),
  );
  const policies = FORECAST.map(([min_chance]) => ({
    min_chance,
    in_force: min_chance === 0.05,
    waiting_saved: 0,
    cost: 0.1 / (min_chance || 0.01),
    warms: 9,
    over_budget: 0,
  }));
  const cause = causeOfNoSaving(policies[2], { log, ttl, from: 0 }, settings);
  const coverage = await leftOutByLimits(
    await readTrace(await world.reader(), [world.ago(14 * 86_400_000) / 1000, world.time / 1000]),
    settings,
  );
  const advice = adviseOnWarming(
    { policies, cause, cache: { life_seconds: ttl }, lives: [] },
    coverage,
    settings,
    true,
  );
  expect([advice.text, advice.set]).toEqual([expect.stringMatching(expected), undefined]);
});
