import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeEach, describe, expect, test } from "vitest";
import { createWarmer } from "../../../functions/warmer.ts";
import { startApplication } from "../../../test/support/application.ts";
import { selectionScans } from "../../../test/support/demand.ts";
import { range } from "../../../test/support/random.ts";
import { useWorld } from "../../../test/support/use-world.ts";
import { DAY, floorTo, HOUR, MINUTE, plus, SECOND } from "../../runtime/time.ts";
import { readPasses } from "./passes.ts";

const world = await useWorld();
const application = await startApplication(world);
afterAll(application.close);
beforeEach(async () => {
  application.reset();
  world.configure(application.env);
  await world.set({ WEB_ANALYTICS_WARMING_ENABLED: true });
});

const WEEK = { kind: "WebOverviewQuery", dateRange: { date_from: "-7d" } };
const addShapes = (project: unknown, count: number) =>
  world.addLog(...range(count).map((n) => world.runs(project, { kind: "WebQ", n }, 2)));
const lastPass = async () => (await readPasses(world.db, world.time, { limit: 1 }))[0];
const nextHour = () => {
  world.time = plus(floorTo(world.time, HOUR), HOUR);
};
async function deliverAfter(wait: number, concurrency = 1) {
  world.advance(wait);
  await world.drain(["warm"], concurrency);
}
/** The next hour's scheduled pass, up to the end of its offsets. */
async function pass(concurrency = 1) {
  nextHour();
  await world.fire("warmPlanner");
  await deliverAfter(15 * MINUTE, concurrency);
  return lastPass();
}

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

  test("a shape that users abandon drops out, though we kept replaying it", async () => {
    await world.set({ WEB_ANALYTICS_WARMING_DAYS: 2 });
    await world.addLog(world.runs(7, WEEK, 2));
    const warmed = [];
    for (const _ of range(5)) {
      warmed.push((await pass())?.warmed);
      world.advance(11 * HOUR);
    }
    expect(warmed).toEqual([1, 1, 1, 1, 0]);
  });

  test("a result that is still cached counts as already fresh", async () => {
    await world.addLog(world.runs(7, WEEK, 2));
    world.advance(50 * MINUTE);
    await application.ask("7", WEEK);
    expect(await pass()).toMatchObject({ warmed: 0, already_fresh: 1 });
  });
});

test.each([
  ["up", 4],
  ["down", 24],
])("with Redis %s, 24 hourly passes all warm, from %i selections", async (redis, scans) => {
  await addShapes(1, 1);
  if (redis === "down") world.cut("redis");
  for (const _ of range(24)) {
    nextHour();
    const time = world.time.toISOString();
    world.advance(20 * SECOND);
    await Promise.allSettled([world.invoke("selector", { time })]);
    world.advance(5 * MINUTE);
    await world.fire("warmPlanner");
    await deliverAfter(15 * MINUTE);
  }
  expect([application.requests.length, selectionScans(world)]).toEqual([24, scans]);
});

test("without WARM_URL nothing is read or sent", async () => {
  await addShapes(1, 1);
  world.configure({});
  expect([await pass(), world.reads()]).toEqual([undefined, []]);
});

test("1,000 projects start spread out, the same way each hour", async () => {
  await world.addLog(...range(1000).map((n) => world.runs(n + 1, WEEK, 2)));
  const offsets = async () => {
    nextHour();
    await world.fire("warmPlanner");
    return Object.fromEntries(
      world.delayed.splice(0).map(({ body, seconds }) => [JSON.parse(body).project_id, seconds]),
    );
  };
  const first = await offsets();
  const perMinute = [...Map.groupBy(Object.values(first), (seconds) => Math.ceil(seconds / 60)).values()].map(
    (group) => group.length,
  );
  expect(perMinute).toHaveLength(15);
  expect(Math.max(...perMinute)).toBeLessThan(100);
  expect(await offsets()).toEqual(first);
});

test("a project has at most two requests in flight and each shape is sent once, over split and repeated messages", async () => {
  await world.addLog(
    ...range(12).map((n) => world.runs("a/b?\uffff", { kind: "WebQ", n, filter: "x".repeat(60_000) }, 2)),
  );
  const inFlight = { now: 0, most: 0 };
  application.misbehave = async () => {
    inFlight.most = Math.max(inFlight.most, ++inFlight.now);
    await sleep(30);
    inFlight.now--;
  };
  nextHour();
  await Promise.all([world.fire("warmPlanner"), world.fire("warmPlanner")]);
  expect(world.delayed.length).toBeGreaterThanOrEqual(3);
  world.delayed.push(...world.delayed);
  await deliverAfter(15 * MINUTE, 6);
  while (world.delayed.length) await deliverAfter(5 * SECOND, 6);
  expect([inFlight.most, application.requests.length, application.requests[0]?.project]).toEqual([2, 12, "a/b?\uffff"]);
  expect(await lastPass()).toMatchObject({ shapes: 12, warmed: 12 });
});

test.each([
  ["a redirect to a login page", () => Response.redirect(`${application.url}/projects/login`, 302)],
  ["HTML", () => new Response("<html>")],
  ["an error", () => Response.json({ error: "tenant-text" })],
  ["HTTP 500", () => Response.json({}, { status: 500 })],
])("%s is a failure", async (_, answer) => {
  await addShapes(1, 1);
  application.misbehave = answer;
  expect(await pass()).toMatchObject({ failed: 1, warmed: 0, already_fresh: 0 });
  expect(application.requests).toHaveLength(1);
  expect(world.logs.join()).not.toMatch(/tenant-text|warm-secret|WebQ/);
});

test("a shape that keeps failing backs off alone, and a success clears that", async () => {
  await addShapes(1, 2);
  const history = [];
  for (const hour of range(10)) {
    application.misbehave = (_, text) =>
      text.includes('"n":0') && hour !== 7 ? new Response("", { status: 500 }) : undefined;
    const { failed, backed_off, warmed } = await pass();
    history.push(failed ? "failed" : backed_off ? "backed off" : warmed);
  }
  expect(history).toEqual([
    "failed",
    "failed",
    "backed off",
    "failed",
    "backed off",
    "backed off",
    "backed off",
    2,
    "failed",
    "failed",
  ]);
});

test.each([429, 503])("a %i waits as Retry-After says, past SQS's longest delay", async (status) => {
  await addShapes(1, 5);
  application.misbehave = () => new Response("", { status, headers: { "retry-after": "1200" } });
  expect(await pass()).toMatchObject({ pending: 5 });
  application.reset();
  await deliverAfter(19 * MINUTE);
  expect(application.requests).toEqual([]);
  await deliverAfter(MINUTE);
  expect(await lastPass()).toMatchObject({ warmed: 5, failed: 0, pending: 0 });
});

test.each([
  [404, { project_gone: 10 }],
  [403, { failed: 10 }],
])("a %i ends that project alone", async (status, outcome) => {
  await addShapes(1, 10);
  await addShapes(2, 1);
  application.misbehave = (project) => (project === "1" ? new Response("", { status }) : undefined);
  expect(await pass()).toMatchObject({ ...outcome, warmed: 1, stopped: null });
  expect(application.requests.length).toBeLessThanOrEqual(3);
});

test("a rejected token stops the pass and raises the alarm", async () => {
  for (const project of range(5)) await addShapes(project + 1, 4);
  application.misbehave = () => new Response("", { status: 401 });
  expect(await pass()).toMatchObject({ dropped: 20, stopped: expect.stringContaining("WARM_TOKEN") });
  expect([application.requests.length, world.metrics.WarmTokenRejected]).toEqual([2, 1]);
});

test.each([
  ["its hour is over", () => world.advance(HOUR)],
  ["warming is switched off", () => world.set({ WEB_ANALYTICS_WARMING_ENABLED: false })],
])("work is dropped once %s", async (_, change) => {
  await addShapes(1, 3);
  await world.fire("warmPlanner");
  await change();
  await deliverAfter(15 * MINUTE);
  expect([application.requests, await lastPass()]).toMatchObject([[], { dropped: 3 }]);
});

test("a warmer that runs short of time re-queues the rest", async () => {
  await addShapes(1, 6);
  await world.fire("warmPlanner");
  const Records = world.delayed
    .splice(0)
    .map(({ body }) => ({ messageId: "m", body, attributes: { ApproximateReceiveCount: "1" } }));
  await createWarmer(world.host)(
    { Records },
    { getRemainingTimeInMillis: () => (application.requests.length ? 20_000 : 120_000) },
  );
  expect(await lastPass()).toMatchObject({ warmed: 2, pending: 4 });
  await deliverAfter(0);
  expect([application.requests.length, await lastPass()]).toMatchObject([6, { warmed: 6 }]);
});
