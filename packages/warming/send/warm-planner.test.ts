import sql from "sql-template-tag";
import { beforeEach, describe, expect, test } from "vitest";
import { selectionScans } from "../../../test/support/demand.ts";
import { range } from "../../../test/support/random.ts";
import { usePasses } from "../../../test/support/use-passes.ts";
import { DAY, floorTo, HOUR, MINUTE, plus, SECOND } from "../../runtime/time.ts";
import { readSettings } from "../../settings/store.ts";
import { connectSelecting } from "../select/make-selection.ts";
import { explainWarming } from "./explain.ts";
import { previewPass } from "./warm-planner.ts";

const { world, application, lastPass, planNext, pass, manual, addShapes } = await usePasses();
const WEEK = { kind: "WebOverviewQuery", dateRange: { date_from: "-7d" } };
const forced = () => application.requests.map(({ text }) => text.includes("force_blocking"));
// A test makes a second selection only if it is about that.
beforeEach(() => world.set({ WEB_ANALYTICS_WARMING_SELECTION_TTL_SECONDS: 604_800 }));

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
    await world.set({ WEB_ANALYTICS_WARMING_DAYS: 2, WEB_ANALYTICS_WARMING_SELECTION_TTL_SECONDS: 21_600 });
    await world.addLog(world.runs(7, WEEK, 2));
    const warmed = [];
    for (const wait of [47, 0]) {
      warmed.push((await pass())?.warmed);
      world.advance(wait * HOUR);
    }
    expect(warmed).toEqual([1, 0]);
  });

  test("a one-hour cache, counted from when the query ends, has no gap", { tags: "slow" }, async () => {
    await world.addLog(world.runs(7, WEEK, 2));
    application.msOf = () => 20 * SECOND;
    for (const _ of range(3)) await pass();
    const gaps = application.warms.slice(1).map(({ at }, index) => at - application.warms[index].at - HOUR);
    expect([gaps, forced()]).toEqual([
      [0, 0],
      [false, true, true],
    ]);
  });
});

test.each([
  ["up", 1],
  ["down", 2],
])("with Redis %s, 2 hourly passes all warm, from %i selections", async (redis, selections) => {
  await world.set({ WEB_ANALYTICS_WARMING_SELECTION_TTL_SECONDS: 2 * 3600 });
  await addShapes(1, 1);
  if (redis === "down") world.cut("redis");
  for (const _ of range(2)) {
    const time = plus(floorTo(world.time, HOUR), HOUR);
    world.time = plus(time, 20 * SECOND);
    await Promise.allSettled([world.invoke("selector", { time: time.toISOString() })]);
    world.advance(5 * MINUTE);
    await world.fire("warmPlanner");
    await world.runUntil(world.ago(-15 * MINUTE));
  }
  expect([application.requests.length, selectionScans(world)]).toEqual([2, selections]);
});

test("without WARM_URL there is no pass, but the log is read for those who take the selection from the API", async () => {
  await addShapes(1, 1);
  world.configure({});
  expect(await pass()).toBeUndefined();
  expect(world.logReads()).toEqual(["count", "ingest"]);
});

test("lower limits and the blocklist hold at once, even while the log cannot be read", async () => {
  await addShapes([1, 2], 5);
  expect(await pass()).toMatchObject({ warmed: 10 });
  world.isClickHouseDown = true;
  await world.set({ WEB_ANALYTICS_WARMING_MAX_SHAPES: 5 });
  expect(await pass()).toMatchObject({ warmed: 5 });
  await planNext();
  await world.set({ WEB_ANALYTICS_WARMING_BLOCKLIST: ["1"] });
  await world.runUntil(world.ago(-15 * MINUTE));
  expect([await lastPass(), await pass()]).toMatchObject([
    { warmed: 1, project_gone: 4 },
    // The selection is made again from the store, so the other project gets the places that were freed.
    { shapes: 5, warmed: 5 },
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

test("passes go on when the clock is set back a day, also in hours that have had one", async () => {
  await addShapes(1, 2);
  const start = world.time;
  await pass();
  world.advance(DAY);
  await pass();
  await world.db.run(sql`insert into leases values ('sender', gen_random_uuid(), ${world.time})`);
  await world.clickhouse(
    "ALTER TABLE query_log DELETE WHERE log_comment LIKE '%forerunner%' SETTINGS mutations_sync = 1",
  );
  application.reset();
  world.time = start;
  expect([await pass(), application.warms.length]).toMatchObject([{ warmed: 2 }, 2]);
});

test("a pass's totals are what the application saw, also once it is closed, and again when it is settled", async () => {
  await world.set({ WEB_ANALYTICS_WARMING_MAX_REQUESTS: 6 });
  await addShapes(range(16).slice(1), 2);
  application.misbehave = () => (application.requests.length === 1 ? new Response("", { status: 500 }) : undefined);
  await pass();
  expect(application.warms).toHaveLength(5);
  const totals = { shapes: 30, warmed: 5, failed: 1, withheld: 0, over_budget: 24, dropped: 0, pending: 0 };

  const stage = async () =>
    (await world.rows(sql`select closed, settled_at is not null as settled from warm_passes`))[0];
  world.configure({});
  for (const [closed, settled, minutes] of [
    [false, false, 0],
    [true, false, 48],
    [true, true, 120],
  ] as const) {
    world.advance(minutes * MINUTE);
    if (minutes) await world.fire("warmPlanner");
    expect(await stage()).toEqual({ closed, settled });
    expect(await lastPass()).toMatchObject(totals);
  }
  expect(await world.rows(sql`select from warms`)).toEqual([]);
});

test("a dry run caches the selection that it had to make, and records no pass and sends nothing", async () => {
  await addShapes(1, 1);
  for (const _ of range(2)) await previewPass(connectSelecting(world.host), { kind: "scheduled" });
  expect([selectionScans(world), await lastPass(), application.requests]).toEqual([1, undefined, []]);
});

test("explain shows a warm's outcome, and reads from the log only what is new", async () => {
  await addShapes(["mine", "another"], 1);
  await pass();
  const explain = async () => explainWarming(world.host, world.db, await readSettings(world.db), "mine");
  expect((await explain()).shapes).toMatchObject([{ variants: [{ outcome: "warmed" }] }]);
  world.calls.length = 0;
  await explain();
  expect(world.logReads()).toEqual(["count"]);
});
