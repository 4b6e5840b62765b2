import sql from "sql-template-tag";
import { describe, expect, test } from "vitest";
import { selectionScans } from "../../../test/support/demand.ts";
import { range } from "../../../test/support/random.ts";
import { usePasses } from "../../../test/support/use-passes.ts";
import { DAY, floorTo, HOUR, MINUTE, plus, SECOND } from "../../runtime/time.ts";

const { world, application, lastPass, planNext, pass, manual, addShapes } = await usePasses();
const WEEK = { kind: "WebOverviewQuery", dateRange: { date_from: "-7d" } };
const forced = () => application.requests.map(({ text }) => text.includes("force_blocking"));

describe("against an application with a result cache", () => {
  test("after a pass, a user's repeat of the exact query is a hit", async () => {
    for (const _ of range(2)) {
      expect(await application.ask("7", WEEK)).toBe(false);
      world.advance(DAY);
    }
    expect(await pass()).toMatchObject({ shapes: 1, warmed: 1 });
    expect(application.requests).toEqual([
      {
        project: "7",
        authorization: "Bearer warm-secret",
        text: JSON.stringify({ query: WEEK, name: "forerunner", refresh: "blocking" }),
      },
    ]);
    expect(await application.ask("7", WEEK)).toBe(true);
  });

  test.each([
    [14, true],
    [2, false],
  ])("with a %i-day lookback, a weekly visitor's hit is %s", async (days, hit) => {
    await world.set({ WEB_ANALYTICS_WARMING_DAYS: days });
    for (const wait of [7 * DAY, 7 * DAY - 2 * HOUR]) {
      await application.ask("7", WEEK);
      world.advance(wait);
    }
    await pass();
    expect(await application.ask("7", WEEK)).toBe(hit);
  });

  test("a shape that users abandon drops out, though we kept warming it", async () => {
    await world.set({ WEB_ANALYTICS_WARMING_DAYS: 2 });
    await world.addLog(world.runs(7, WEEK, 2));
    const warmed = [];
    for (const _ of range(5)) {
      warmed.push((await pass())?.warmed);
      world.advance(11 * HOUR);
    }
    expect(warmed).toEqual([1, 1, 1, 1, 0]);
  });

  test("a result that the log does not show, but is cached, counts as already fresh", async () => {
    await world.addLog(world.runs(7, WEEK, 2));
    application.cache.set(`7${JSON.stringify(WEEK)}`, { expires: world.ago(-3 * HOUR) });
    expect(await pass()).toMatchObject({ warmed: 0, already_fresh: 1 });
  });

  test("a one-hour cache, counted from when the query ends, has no gap", async () => {
    await world.addLog(world.runs(7, WEEK, 2));
    application.msOf = () => 20 * SECOND;
    for (const _ of range(4)) await pass();
    const gaps = application.warms.slice(1).map(({ at }, index) => at - application.warms[index].at - HOUR);
    expect([gaps, forced()]).toEqual([
      [0, 0, 0],
      [false, true, true, true],
    ]);
  });

  test.each([
    ["its answers say so", { tellsExpiry: true }, {}],
    ["the setting says so", {}, { WEB_ANALYTICS_WARMING_FRESH_SECONDS: 3 * 3600 }],
  ])("a result that will outlast the next pass costs no request, if %s", async (_, behaviour, settings) => {
    Object.assign(application, { freshMs: 3 * HOUR, msOf: () => SECOND, ...behaviour });
    await world.set(settings);
    await world.addLog(world.runs(7, WEEK, 2, { at: world.ago(5 * HOUR) }));
    expect(await Array.fromAsync(range(7), async () => (await pass()).warmed)).toEqual([1, 0, 0, 1, 0, 0, 1]);
    expect(forced()).toEqual([false, true, true]);
  });

  test("a cached answer that says it expires before the next pass is asked for again, by force", async () => {
    application.tellsExpiry = true;
    await world.addLog(world.runs(7, WEEK, 2));
    application.cache.set(`7${JSON.stringify(WEEK)}`, { expires: world.ago(-100 * MINUTE) });
    expect([await pass(), forced()]).toMatchObject([{ warmed: 1 }, [false, true]]);
  });
});

test.each([
  ["up", 4],
  ["down", 24],
])("with Redis %s, 24 hourly passes all warm, from %i selections", async (redis, selections) => {
  await addShapes(1, 1);
  if (redis === "down") world.cut("redis");
  for (const _ of range(24)) {
    const time = plus(floorTo(world.time, HOUR), HOUR);
    world.time = plus(time, 20 * SECOND);
    await Promise.allSettled([world.invoke("selector", { time: time.toISOString() })]);
    world.advance(5 * MINUTE);
    await world.fire("warmPlanner");
    await world.runUntil(world.ago(-15 * MINUTE));
  }
  expect([application.requests.length, selectionScans(world)]).toEqual([24, selections]);
});

test("without WARM_URL nothing is read or sent", async () => {
  await addShapes(1, 1);
  world.configure({});
  expect([await pass(), world.reads()]).toEqual([undefined, []]);
});

test("1,000 projects start spread out, the same way each hour", async () => {
  await world.addLog(...range(1000).map((n) => world.runs(n + 1, WEEK, 2)));
  const offsets = async () => {
    await planNext();
    const starts = await world.rows(sql`select project_id, ready_at from warm_projects order by 1`);
    const seconds = starts.map(({ ready_at }) => (ready_at - world.time) / SECOND);
    expect(
      world.delayed
        .splice(0)
        .map((message) => message.seconds)
        .sort(),
    ).toEqual(seconds.toSorted());
    return seconds;
  };
  const first = await offsets();
  const perMinute = [...Map.groupBy(first, (seconds) => Math.ceil(seconds / 60)).values()].map((group) => group.length);
  expect(perMinute).toHaveLength(15);
  expect(Math.max(...perMinute)).toBeLessThan(100);
  expect(await offsets()).toEqual(first);
});

test("lower limits and the blocklist hold at once, even while the log cannot be read", async () => {
  for (const project of [1, 2]) await addShapes(project, 25);
  expect(await pass()).toMatchObject({ warmed: 50 });
  world.cut("clickhouse");
  await world.set({ WEB_ANALYTICS_WARMING_MAX_SHAPES: 5 });
  expect(await pass()).toMatchObject({ warmed: 5 });
  await planNext();
  await world.set({ WEB_ANALYTICS_WARMING_BLOCKLIST: ["1"] });
  await world.runUntil(world.ago(-15 * MINUTE));
  expect([await lastPass(), await pass()]).toMatchObject([
    { warmed: 1, project_gone: 4 },
    { shapes: 1, warmed: 1 },
  ]);
});

test("the schedule passes over a fast query and a shape's other variants; a manual pass warms them all", async () => {
  await world.addLog(
    world.runs(1, WEEK, 3, { ms: 900 }),
    world.runs(1, { ...WEEK, dateRange: 30 }, 2, { ms: 900 }),
    world.runs(2, WEEK, 50, { ms: 20 }),
  );
  expect(await pass()).toMatchObject({ shapes: 1 });
  application.reset();
  expect([await manual(), forced()]).toMatchObject([{ warmed: 3 }, [false, false, false]]);
});

test("what does not fit in the budget is the least valuable, and is not dropped", async () => {
  await world.set({ WEB_ANALYTICS_WARMING_BUDGET_SECONDS: 10 });
  await world.addLog(...range(5).map((n) => world.runs(n + 1, WEEK, 2 + n, { ms: 4000 })));
  expect(await pass(55)).toMatchObject({ shapes: 5, warmed: 2, over_budget: 3, dropped: 0 });
  expect(application.requests.map(({ project }) => project).sort()).toEqual(["4", "5"]);
});

test("a wrong estimate overspends by no more than the requests in flight", async () => {
  await world.set({ WEB_ANALYTICS_WARMING_BUDGET_SECONDS: 100 });
  for (const project of range(10)) await addShapes(project + 1, 10, { ms: 1000 });
  application.msOf = () => 15 * SECOND;
  const { warmed, over_budget, dropped } = await pass(55);
  expect([warmed * 15 >= 50, warmed * 15 <= 100 + 2 * 15, warmed + over_budget, dropped]).toEqual([true, true, 100, 0]);
});

test("the holdout withholds a share of what is due, but nothing from a manual pass", async () => {
  await world.set({ WEB_ANALYTICS_WARMING_HOLDOUT_SHARE: 0.25 });
  application.logsAtOnce = false;
  for (const project of [1, 2]) await addShapes(project, 100);
  const { warmed, withheld } = await pass();
  expect([Math.abs(withheld - 50) < 20, warmed + withheld, application.requests.length]).toEqual([true, 200, warmed]);
  expect(await manual()).toMatchObject({ withheld: 0 });
});

test("a message that cannot be sent costs only one project's warms, and the least valuable one's", async () => {
  await world.addLog(...range(30).map((n) => world.runs(n + 1, WEEK, 2 + n)));
  world.fault = ({ service, body, pass }) => {
    if (service !== "sqs") return;
    const batch = JSON.parse(body);
    const Entries = batch.Entries.map((entry) => ({
      ...entry,
      DelaySeconds: entry.MessageBody.includes('"seat":0') ? -1 : entry.DelaySeconds,
    }));
    return pass({ body: JSON.stringify({ ...batch, Entries }) });
  };
  await expect(manual()).rejects.toThrow("SQS: refused 1 of 10");
  await world.drain(["warm"]);
  expect(application.requests.map(({ project }) => Number(project))).toEqual(range(29).map((n) => 30 - n));
});
