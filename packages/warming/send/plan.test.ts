import { expect, test } from "vitest";
import { range } from "../../../test/support/random.ts";
import { judge } from "../forecast/due.ts";
import { learn } from "../forecast/learn.ts";
import { fixWarmingSettings } from "../settings.ts";
import { planWarms } from "./plan.ts";

const HOUR = 3600;
/** A scheduled pass's time. */
const NOW = Date.UTC(2026, 2, 16, 12, 5) / 1000;
const settingsWith = (changes = {}) =>
  fixWarmingSettings(
    Object.fromEntries(Object.entries(changes).map(([key, value]) => [`WEB_ANALYTICS_WARMING_${key}`, value])),
  ).settings;

function variant(variant_id: string, { demand = 2, ms = 1000, computedAgo = 100 * HOUR, ...rest } = {}) {
  const history = { asked: [], warmed: [], computed: [[NOW - computedAgo, ms]] };
  return { variant_id, demand, history, is_top: true, ttl: HOUR, ...rest };
}
const lastWarm = (outcome: string, ago: number, rest = {}) => ({
  last_warm: {
    outcome,
    at: NOW - ago,
    planned_at: NOW - ago,
    expires: null,
    ttl: null,
    ms: null,
    failures: 0,
    ...rest,
  },
});

/** A variant's project is the first letter of its id. With no forecast, its worth is its demand. */
async function plan(variants: ReturnType<typeof variant>[], changes = {}, kind = "scheduled") {
  const projects = [...Map.groupBy(variants, ({ variant_id }) => variant_id[0])].map(([project_id, own]) => ({
    project_id,
    asked: [],
    variants: own,
    failed_at: own[0].failed_at,
  }));
  const settings = settingsWith({ MIN_CHANCE: 0, ...changes });
  const model = learn({ sample: [], hitsSeen: true }, NOW, HOUR);
  const warms = await planWarms([projects], { kind, now: NOW, model, settings });
  const ids = projects.flatMap((project) => project.variants.map(({ variant_id }) => variant_id));
  return warms.map(({ index, fate }) => (fate === "fits" ? ids[index] : `${ids[index]} ${fate}`));
}

test("each project's best tenth of the budget comes first, and at least one warm; within a round they go by worth", async () => {
  const costly = range(4).map((n) => variant(`a${n}`, { demand: 100 - n, ms: 40_000 }));
  const cheap = range(3).map((n) => variant(`b${n}`, { demand: 10 - n, ms: 4000 }));
  expect(await plan([...cheap, variant("c0", { demand: 20 }), ...costly], { BUDGET_SECONDS: 100 })).toEqual([
    ...["a0", "c0", "b0", "b1"],
    ...["a1", "b2"],
    ...["a2 over_budget", "a3 over_budget"],
  ]);
});

test("fairness is no cap: a project alone gets the whole budget", async () => {
  const own = range(10).map((n) => variant(`a${n}`, { demand: 20 - n }));
  expect(await plan(own, { BUDGET_SECONDS: 10 })).toEqual(range(10).map((n) => `a${n}`));
});

test("when requests bind, the best warm is the one that saves the most waiting; otherwise the likeliest", async () => {
  const three = [variant("a", { demand: 9 }), variant("b", { demand: 3, ms: 9000 }), variant("c", { ms: 20_000 })];
  expect(await plan(three, { MAX_REQUESTS: 2 })).toEqual(["c", "b", "a over_budget"]);
  expect(await plan(three, { MAX_REQUESTS: 3 })).toEqual(["a", "b", "c"]);
});

test("a variant that failed goes last for one pass, and keeps its share of the budget", async () => {
  const fleet = (ago: number) => [
    variant("a", { demand: 9, ...lastWarm("failed", ago, { failures: 1 }) }),
    variant("b", { demand: 5 }),
    variant("c"),
  ];
  expect(await plan(fleet(HOUR), { BUDGET_SECONDS: 2 })).toEqual(["b", "a", "c over_budget"]);
  expect(await plan(fleet(2 * HOUR), { BUDGET_SECONDS: 2 })).toEqual(["a", "b", "c over_budget"]);
});

test("a project that failed goes last and keeps the share of its best warm, which is back in its place within a day", async () => {
  const fleet = (ago: number) => [
    ...range(2).map((n) => variant(`a${n}`, { demand: 9 - n, failed_at: NOW - ago })),
    variant("b", { demand: 5 }),
    variant("c", { demand: 4 }),
    variant("d"),
  ];
  expect(await plan(fleet(HOUR), { BUDGET_SECONDS: 3 })).toEqual(["b", "c", "a0", "d over_budget", "a1 over_budget"]);
  expect(await plan(fleet(23 * HOUR), { BUDGET_SECONDS: 100 })).toEqual(["a0", "b", "c", "d", "a1"]);
});

test.each([
  [2, 2],
  [4, 8],
  [6, 24],
  [30, 24],
])("after %i failures in a row, a variant is tried again in %i hours", async (failures, hours) => {
  const failedAgo = (ago: number) => [variant("a", lastWarm("failed", ago * HOUR, { failures }))];
  expect(await plan(failedAgo(hours - 1))).toEqual(["a backed_off"]);
  expect(await plan(failedAgo(hours))).toEqual(["a"]);
});

test("a manual pass of what is due ignores back-off", async () => {
  const two = [variant("a", lastWarm("failed", HOUR, { failures: 3 })), variant("b", { demand: 1 })];
  expect(await plan(two, {}, "scheduled")).toEqual(["b", "a backed_off"]);
  expect(await plan(two, {}, "due")).toEqual(["a", "b"]);
});

test.each([
  ["an hour's TTL, at MIN_CHANCE", 0.05, {}, "due"],
  ["an hour's TTL, just under it", 0.049, {}, "unlikely"],
  ["ten minutes' TTL, in which the chance is 4.7%", 0.25, { ttl: 600 }, "unlikely"],
  ["ten minutes' TTL, in which the chance is 5.8%", 0.3, { ttl: 600 }, "due"],
  ["six hours' TTL, at 0.32 of MIN_CHANCE", 0.016, { ttl: 6 * HOUR }, "due"],
  ["six hours' TTL, at 0.28 of it", 0.014, { ttl: 6 * HOUR }, "unlikely"],
  ["six hours' TTL, of which two are left", 0.9, { ttl: 6 * HOUR, computedAgo: 4 * HOUR }, "still_fresh"],
  ["six hours' TTL, of which ten minutes are left", 0.9, { ttl: 6 * HOUR, computedAgo: 5.83 * HOUR }, "due"],
  [
    "a TTL that the last answer cut short",
    0.9,
    { ttl: 6 * HOUR, computedAgo: HOUR, ...lastWarm("warmed", HOUR, { expires: NOW - 60 }) },
    "due",
  ],
  [
    "a last answer that gave it 37 seconds, which says nothing of the next",
    0.1,
    {
      ttl: 6 * HOUR,
      computedAgo: 9 * HOUR,
      ...lastWarm("warmed", 9 * HOUR, { expires: NOW - 9 * HOUR + 37, ttl: 37 }),
    },
    "due",
  ],
  [
    "a last answer that gave it a week, though a user missed it since",
    0.9,
    { computedAgo: 2 * HOUR, ...lastWarm("warmed", 9 * HOUR, { expires: NOW + 160 * HOUR, ttl: 168 * HOUR }) },
    "due",
  ],
  [
    "dates that move, and a warm of today from a pass that was planned yesterday",
    0.9,
    { ttl: 24 * HOUR, moves: true, ...lastWarm("warmed", 12 * HOUR, { planned_at: NOW - 12.2 * HOUR }) },
    "due",
  ],
  [
    "dates that move, and a warm from a pass that was planned today",
    0.9,
    { ttl: 24 * HOUR, moves: true, ...lastWarm("warmed", 12 * HOUR) },
    "still_fresh",
  ],
  [
    "an expiry that a user's later miss has replaced",
    0.9,
    { ttl: 6 * HOUR, computedAgo: 60, ...lastWarm("warmed", HOUR, { expires: NOW - 600 }) },
    "still_fresh",
  ],
])("a result with %s", (_, chance, known, reason) => {
  expect(judge(variant("a", known), chance, { kind: "scheduled", now: NOW }, settingsWith()).reason).toBe(reason);
});
