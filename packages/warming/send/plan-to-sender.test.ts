// From the plan to the application: the limits and expiries, and faults on the way.
import { expect, test } from "vitest";
import { range } from "../../../test/support/random.ts";
import { useGivenSelection } from "../../../test/support/use-given-selection.ts";
import { usePasses } from "../../../test/support/use-passes.ts";
import { droppedConnection } from "../../../test/support/world.ts";
import { DAY, HOUR, MINUTE, SECOND } from "../../runtime/time.ts";
import { readSettings } from "../../settings/store.ts";
import { readPasses } from "../payoff/totals.ts";
import { explainWarming } from "./explain.ts";

const { world, application, lastPass, planNext, pass } = await usePasses({ readsClickHouse: false });
const addShapes = useGivenSelection(world);
const ids = (count: number) => range(count).map((n) => n + 1);

test("what does not fit in the budget is the least valuable, and is not dropped", async () => {
  await world.set({ WEB_ANALYTICS_WARMING_BUDGET_SECONDS: 8 });
  for (const more of range(5)) await addShapes(more + 1, 1, { ms: 4000, more });
  application.msOf = () => 4000;
  expect(await pass()).toMatchObject({ shapes: 5, warmed: 2, over_budget: 3, dropped: 0, spent_ms: 8000 });
  expect(application.requests.map(({ project }) => project).sort()).toEqual(["4", "5"]);
});

test("warms that prove cheaper than their estimates leave room for more", async () => {
  await world.set({ WEB_ANALYTICS_WARMING_BUDGET_SECONDS: 20 });
  await addShapes(1, 30, { ms: 10_000 });
  application.msOf = () => 500;
  expect(await pass()).toMatchObject({ warmed: 30 });
});

test("a wrong estimate overspends by no more than the requests in flight", async () => {
  await world.set({ WEB_ANALYTICS_WARMING_BUDGET_SECONDS: 100 });
  world.configure({ ...application.env, WARM_CONCURRENCY: "2" });
  await addShapes(ids(10), 10, { ms: 1000 });
  application.msOf = () => 15 * SECOND;
  const { warmed, over_budget, dropped } = await pass();
  expect([warmed * 15 >= 100, warmed * 15 < 100 + 4 * 15, warmed + over_budget, dropped]).toEqual([true, true, 100, 0]);
});

test.each([
  ["100 queries of 36 s", 100, 36 * SECOND],
  ["30 queries of ten minutes, which time out", 30, 10 * MINUTE],
])("a tenant with %s leaves twenty others their warms", async (_, count, ms) => {
  await world.set({ WEB_ANALYTICS_WARMING_BUDGET_SECONDS: 400 });
  await addShapes("costly", count, { ms, more: 5 });
  await addShapes(ids(20), 3, { ms: SECOND });
  application.msOf = (project) => (project === "costly" ? ms : SECOND);
  await pass();
  expect(application.warms.filter(({ project }) => project !== "costly")).toHaveLength(60);
});

test("a variant that failed once while the budget binds is sent later in the next pass, but is sent", async () => {
  await world.set({ WEB_ANALYTICS_WARMING_BUDGET_SECONDS: 5 });
  await addShapes(1, 12, { ms: SECOND });
  application.msOf = () => SECOND;
  application.misbehave = (_, text) => (text.includes('"n":0}') ? new Response("", { status: 500 }) : undefined);
  expect(await pass()).toMatchObject({ failed: 1, warmed: 5 });
  application.misbehave = () => undefined;
  expect(await pass()).toMatchObject({ warmed: 5 });
  expect(application.warms.at(-1).query.n).toBe(0);
});

test.each([
  ["before it is stored", (_) => undefined],
  ["after it is stored", (pass) => pass()],
])("any one statement of planning may lose its connection %s", async (_, meanwhile) => {
  await addShapes(ids(2), 2);
  const tried = new Set<string>();
  world.fault = async ({ service, body, pass }) => {
    if (service !== "postgres" || tried.has(body)) return;
    tried.add(body);
    await meanwhile(pass);
    return droppedConnection();
  };
  await planNext();
  world.fault = undefined;
  await world.drain(["warm"]);
  expect([tried.size > 8, await lastPass()]).toMatchObject([true, { shapes: 4, warmed: 4 }]);
});

test.each([
  ["Postgres", "postgres", "insert into warms"],
  ["SQS", "sqs", ""],
] as const)("a pass that %s kept from starting is taken up when its rule fires again", async (_, service, matching) => {
  await addShapes(1, 3);
  world.cut(service, matching);
  await expect(planNext()).rejects.toThrow();
  world.fault = undefined;
  await world.fire("warmPlanner");
  await world.drain(["warm"]);
  expect(await readPasses(world.db, world.time, { limit: 5 })).toMatchObject([{ shapes: 3, warmed: 3, stopped: null }]);
});

test.each([
  ["in epoch milliseconds", (now) => now + 3 * HOUR, 3 * 3600],
  ["in epoch seconds, as text", (now) => String((now + 3 * HOUR) / 1000), 3 * 3600],
  ["sooner than FRESH_SECONDS", (now) => new Date(now + 10 * MINUTE), 3600],
  ["in ten years", (now) => new Date(now + 3650 * DAY), 7 * 86_400],
  ["past any date", () => 1e300, 7 * 86_400],
  ["in the past", (now) => now - HOUR, 3600],
  ["that is no time", () => ({ at: "\0" }), 3600],
])(
  "an expiry %s is stored with its one warm, and can lengthen the TTL that is expected",
  async (_, expiry, life_seconds) => {
    await addShapes(7, 1);
    application.misbehave = () => Response.json({ is_cached: false, cache_target_age: expiry(Number(world.time)) });
    expect(await pass()).toMatchObject({ warmed: 1, requests: 1 });
    const { shapes } = await explainWarming(world.host, world.db, await readSettings(world.db), "7");
    expect(shapes[0].variants).toMatchObject([{ life_seconds, due: life_seconds <= 3600 }]);
  },
);

test("a project whose warms all timed out goes after the others, and is back in its place once one succeeds", async () => {
  await world.set({ WEB_ANALYTICS_WARMING_BUDGET_SECONDS: 100 });
  world.configure({ ...application.env, WARM_CONCURRENCY: "1" });
  application.logsAtOnce = false;
  await addShapes("hangs", 4, { ms: SECOND, more: 5 });
  await addShapes(ids(5), 2, { ms: SECOND });
  application.msOf = (project) => (project === "hangs" ? 10 * MINUTE : SECOND);
  expect(await pass()).toMatchObject({ warmed: 10, failed: 4 });

  application.msOf = () => SECOND;
  const firstAndCount = async () => {
    application.requests.length = 0;
    const { warmed } = await pass();
    return [application.requests[0].project === "hangs", warmed];
  };
  expect([await firstAndCount(), await firstAndCount()]).toEqual([
    [false, 14],
    [true, 14],
  ]);
});
