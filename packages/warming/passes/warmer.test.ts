import { once } from "node:events";
import { createServer } from "node:http";
import { text as readText } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import sql from "sql-template-tag";
import { beforeEach, expect, onTestFinished, test } from "vitest";
import { range } from "../../../test/support/random.ts";
import { useGivenSelection } from "../../../test/support/use-given-selection.ts";
import { usePasses } from "../../../test/support/use-passes.ts";
import { outage } from "../../../test/support/world.ts";
import { passProbes } from "../../doctor/passes.ts";
import { HOUR, MINUTE, SECOND } from "../../runtime/time.ts";
import { manualPass } from "./passes.ts";
import { readPasses, troubleOf } from "./totals.ts";
import { connectWarmPlanner, planPass } from "./warm-planner.ts";

const { world, application, lastPass, planNext, pass, manual } = await usePasses();
const addShapes = useGivenSelection(world);
const ids = (count: number) => range(count).map((n) => n + 1);
const status = (code: number, headers = {}) => new Response("", { status: code, headers });
const isShape = (text: string, ...numbers: number[]) => numbers.includes(JSON.parse(text).query.n);
beforeEach(() => {
  application.logsAtOnce = false;
});

test("a project has at most two requests in flight and each warm is sent once, over repeated plans and messages", async () => {
  const project = "a/b?\uffff😀";
  await addShapes(project, 12, { filter: "😀".repeat(60_000) });
  const inFlight = { now: 0, most: 0 };
  application.misbehave = async () => {
    inFlight.most = Math.max(inFlight.most, ++inFlight.now);
    await sleep(30);
    inFlight.now--;
  };
  await Promise.all([world.fire("warmPlanner"), world.fire("warmPlanner")]);
  for (const _ of range(5)) await world.stack.queues.call("SendMessage", "warm", { MessageBody: "{}" });
  await world.runUntil(world.ago(-20 * MINUTE), 6);
  expect([inFlight.most, application.requests.length, application.requests[0]?.project]).toEqual([2, 12, project]);
  expect(await lastPass()).toMatchObject({ shapes: 12, warmed: 12 });
});

test("a failure's log line holds neither the answer, the query nor the token", async () => {
  await addShapes(1, 1);
  application.misbehave = () => Response.json({ error: "tenant-text" });
  expect(await pass()).toMatchObject({ failed: 1, requests: 1 });
  expect(world.logs.join()).toContain("warm failed");
  expect(world.logs.join()).not.toMatch(/tenant-text|warm-secret|WebQ/);
});

test.each([
  [undefined, 20],
  ["3", 6],
])("with WARM_CONCURRENCY %s, %i requests are in flight at once", async (WARM_CONCURRENCY, inFlight) => {
  world.configure({ ...application.env, WARM_CONCURRENCY });
  await addShapes(ids(30), 2);
  application.msOf = () => SECOND;
  await pass();
  const atOnce = [...Map.groupBy(application.warms, ({ at }) => at).values()].map((some) => some.length);
  expect(atOnce).toEqual(Array(60 / inFlight).fill(inFlight));
});

test("a slow project whose warms fill many pages of the list holds nobody up", async () => {
  await world.set({ WEB_ANALYTICS_WARMING_MAX_SHAPES_PER_PROJECT: 2000, WEB_ANALYTICS_WARMING_BUDGET_SECONDS: 1e6 });
  await addShapes("slow", 1100, { more: 1 });
  await addShapes(1, 2);
  application.msOf = (project) => (project === "slow" ? 10 : 1);
  expect([await pass(), application.warms[0].project]).toMatchObject([{ warmed: 1102, requests: 1102 }, "1"]);
});

test("a variant that keeps failing backs off alone, and a success clears that", async () => {
  await addShapes(1, 2);
  const history = [];
  for (const hour of range(10)) {
    application.misbehave = (_, text) => (isShape(text, 0) && hour !== 7 ? status(500) : undefined);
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

/** An application that drops the connection when `resets` says so. */
async function useResetting(resets: (text: string) => boolean) {
  const server = createServer(async (request, response) => {
    if (resets(await readText(request))) request.socket.resetAndDestroy();
    else response.end('{"is_cached": false}');
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  world.configure({ ...application.env, WARM_URL: `http://127.0.0.1:${server.address().port}/{project_id}` });
}

test.each([403, 401, 404, "a reset"])(
  "a top shape that always meets %s costs the others nothing, and backs off",
  async (fault) => {
    await addShapes(1, 30);
    if (typeof fault === "number") application.misbehave = (_, text) => (isShape(text, 0) ? status(fault) : undefined);
    else await useResetting((text) => isShape(text, 0));
    expect([await pass(), await pass(), await pass()]).toMatchObject([
      { warmed: 29 },
      { warmed: 29 },
      { warmed: 29, backed_off: 1 },
    ]);
  },
);

test("one reset socket is tried again", async () => {
  await addShapes(1, 10);
  let requests = 0;
  await useResetting(() => ++requests === 4);
  expect(await pass()).toMatchObject({ warmed: 10 });
});

test("two shapes that always answer 503 cost the others nothing, and back off", async () => {
  await addShapes(1, 10);
  application.misbehave = (_, text) => (isShape(text, 0, 1) ? status(503) : undefined);
  expect([await pass(20), await pass(20), await pass(20), await pass(20)]).toMatchObject([
    // They went first, when nothing had shown yet that the application works, so this failure is not held against them.
    { warmed: 8, failed: 2 },
    { warmed: 8, failed: 2 },
    { warmed: 8, failed: 2 },
    { warmed: 8, backed_off: 2 },
  ]);
  expect(application.requests.filter(({ text }) => isShape(text, 0, 1))).toHaveLength(3 * 2 * 3);
});

test.each([429, 503])("a %i waits as Retry-After says, past SQS's longest delay", async (code) => {
  await addShapes(1, 8);
  application.misbehave = () => status(code, { "retry-after": "1200" });
  expect(await manual()).toMatchObject({ pending: 8 });
  application.reset();
  await world.runUntil(world.ago(-19 * MINUTE));
  expect(application.requests).toEqual([]);
  await world.runUntil(world.ago(-MINUTE));
  expect(await lastPass()).toMatchObject({ warmed: 8, failed: 0, pending: 0 });
});

test("a wait of a day holds the schedule off, but a manual pass asks again", async () => {
  await addShapes(1, 2);
  application.misbehave = () => status(429, { "retry-after": "86400" });
  await pass();
  expect(application.requests).toHaveLength(2);
  application.reset();
  expect([await pass(), await manual()]).toMatchObject([{ warmed: 0 }, { warmed: 2 }]);
});

test.each([429, 503])(
  "an hour of %is shows in both alarms' metrics, and the application is not hammered",
  async (code) => {
    await addShapes(ids(20), 10);
    application.misbehave = () => status(code);
    await pass(54);
    await planNext();
    expect(world.metrics).toMatchObject({ WarmsDropped: 200, WarmsThrottled: application.requests.length });
    expect(application.requests.length).toBeLessThan(150);
  },
);

test.each([
  [404, { project_gone: 30 }],
  [403, { failed: 30 }],
  [401, { failed: 30 }],
  [500, { failed: 30 }],
])("a project that answers only %i is given up after a few requests, alone", async (code, outcome) => {
  await addShapes(1, 30);
  await addShapes([2, 3, 4], 1);
  application.misbehave = (project) => (project === "1" ? status(code) : undefined);
  expect(await manual()).toMatchObject({ ...outcome, warmed: 3, stopped: null });
  expect(application.requests.length).toBeLessThanOrEqual(10 + 3);
});

test.each([401, 403])(
  "a token that every project rejects with %i stops the pass and raises the alarm; once mended, nothing is backed off",
  async (code) => {
    await addShapes(ids(12), 10);
    application.misbehave = () => status(code);
    for (const _ of range(3)) expect(await pass()).toMatchObject({ stopped: expect.stringContaining("WARM_TOKEN") });
    expect([application.requests.length <= 3 * 30, world.metrics.WarmTokenRejected]).toEqual([true, 3]);
    const doctor = () => passProbes(world.host)[0].run();
    expect(await doctor()).toMatchObject({ status: "fail", detail: expect.stringContaining(`HTTP ${code}`) });
    application.reset();
    expect([await pass(), await doctor()]).toMatchObject([{ warmed: 120 }, { status: "ok" }]);
  },
);

test.each([403, 500])(
  "when the 30 busiest of 130 tenants answer %i to their 600 warms, the other 100 are warmed, and again when those go last",
  async (code) => {
    await addShapes(ids(30), 20, { more: 5 });
    await addShapes(ids(130).slice(30), 1);
    application.misbehave = (project) => (Number(project) <= 30 ? status(code) : undefined);
    for (const _ of range(2)) expect(await pass()).toMatchObject({ warmed: 100, failed: 600, stopped: null });
    expect(application.requests.filter(({ project }) => Number(project) <= 30).length).toBeLessThan(1200 / 2);
  },
);

test("tenants that are all told to wait for a day do not hold up the one that is not", async () => {
  await addShapes(ids(40), 2, { more: 5 });
  await addShapes("free", 2);
  application.misbehave = (project) => (project === "free" ? undefined : status(429, { "retry-after": "86400" }));
  expect(await pass(54)).toMatchObject({ warmed: 2 });
  expect(application.requests.length).toBeLessThanOrEqual(2 * 40 + 2);
});

test("a tenant that is deleted while it is paused leaves no trace in any pass, though the sender goes on", async () => {
  await addShapes("paused", 1, { more: 5 });
  await addShapes(1, 10);
  application.msOf = () => 5 * SECOND;
  application.misbehave = (project) => (project === "paused" ? status(429, { "retry-after": "86400" }) : undefined);
  await pass();
  const traces = async () => (await world.rows(sql`select from warm_passes where pauses::text like '%paused%'`)).length;
  await planNext();
  const sending = world.deliver("warm");
  await world.host.sleep(4 * SECOND);
  expect(await world.clock.standStill(traces)).toBe(2);
  await world.clock.standStill(() => world.api("DELETE", "/projects/paused"));
  await sending;
  expect(await traces()).toBe(0);
});

test.each([
  [502, 20],
  [504, 1],
])("three hours of %is for %i projects blame no variant, and the next pass is whole", async (code, projects) => {
  await addShapes(ids(projects), 5);
  application.misbehave = () => status(code);
  for (const _ of range(3)) await pass(54);
  expect(await world.rows(sql`select from warm_variants where failures > 0`)).toEqual([]);
  application.reset();
  expect(await pass()).toMatchObject({ warmed: 5 * projects });
});

test("an outage in mid-pass pauses it, blames nobody, and costs no warm", async () => {
  await addShapes(ids(8), 10);
  application.msOf = (project) => Number(project) * SECOND;
  await planNext();
  const [from, to] = [world.ago(-5 * SECOND), world.ago(-10 * MINUTE)];
  application.misbehave = () => (world.ago(0) >= from && world.ago(0) < to ? status(502) : undefined);
  await world.runUntil(world.ago(-20 * MINUTE));
  expect(await lastPass()).toMatchObject({ warmed: 80, failed: 0 });
});

test("a manual pass stops at an outage, since someone is waiting for it", async () => {
  await addShapes(ids(8), 3);
  application.misbehave = () => status(502);
  expect(await manual()).toMatchObject({ stopped: expect.stringContaining("HTTP 502"), pending: 0 });
});

test("MAX_REQUESTS counts every HTTP request, repeats included", async () => {
  await world.set({ WEB_ANALYTICS_WARMING_MAX_REQUESTS: 9 });
  await addShapes(1, 10);
  application.misbehave = (_, text) =>
    application.requests.filter((one) => one.text === text).length === 1
      ? Response.json({ query_status: { complete: false } })
      : undefined;
  expect([await pass(), application.requests.length]).toMatchObject([{ requests: 9, warmed: 4, over_budget: 5 }, 9]);
});

test.each([
  ["its hour is over", () => world.advance(HOUR)],
  ["warming is switched off", () => world.set({ WEB_ANALYTICS_WARMING_ENABLED: false })],
])("work is dropped once %s", async (_, change) => {
  await addShapes(1, 3);
  await world.fire("warmPlanner");
  await change();
  await world.runUntil(world.ago(-15 * MINUTE));
  expect([application.requests, await lastPass()]).toMatchObject([[], { dropped: 3 }]);
});

test("a sender whose time runs out hands on by one message, and the next goes on from there", async () => {
  await addShapes(1, 40);
  application.msOf = () => 50 * SECOND;
  await planNext();
  await world.deliver("warm");
  expect([await lastPass(), (await world.stack.queues.held("warm")).filter((one) => !one.delayUntil)]).toMatchObject([
    { warmed: 32, pending: 8 },
    [{ body: expect.not.stringContaining("standby") }],
  ]);
  await world.runUntil(world.ago(-10 * MINUTE));
  expect([application.requests.length, await lastPass()]).toMatchObject([40, { warmed: 40, spent_ms: 2_000_000 }]);
});

test("a pass that is planned while a sender is at work is sent as soon as that one has finished its requests", async () => {
  await addShapes(1, 6);
  application.msOf = () => 20 * SECOND;
  await planNext();
  const start = Number(world.time);
  const first = world.deliver("warm");
  await world.host.sleep(SECOND);
  await world.clock.standStill(() =>
    planPass(connectWarmPlanner(world.host), manualPass(world.time, "whole"), () => HOUR),
  );
  await world.deliver("warm");
  await first;
  await world.drain(["warm"]);
  expect([await lastPass(), world.ago(0) - start]).toMatchObject([{ already_fresh: 2, warmed: 4 }, 60 * SECOND]);
  const [, replaced] = await readPasses(world.db, world.time, { limit: 2 });
  expect(troubleOf(replaced)).toBe("The pass was stopped: a later pass took its place. That left 4 warms unsent.");
});

test("while Postgres is down the warmer's messages neither multiply nor die out, and the pass then goes on", async () => {
  await addShapes(1, 3);
  await planNext();
  world.cut("postgres");
  await world.runUntil(world.ago(-20 * MINUTE));
  expect([world.delayed.length, await world.held("warm-dlq")]).toEqual([2, 0]);
  world.fault = undefined;
  await world.runUntil(world.ago(-MINUTE));
  expect(await lastPass()).toMatchObject({ warmed: 3 });
});

test("a sender that loses Postgres starts nothing after 5 seconds, and stores its outcomes when it is back", async () => {
  await addShapes(1, 40);
  application.msOf = () => SECOND;
  await planNext();
  const start = Number(world.time);
  world.fault = ({ service }) =>
    service === "postgres" && world.ago(0) > start && world.ago(0) < start + 14 * SECOND ? outage() : undefined;
  await world.runUntil(world.ago(-MINUTE));
  const inOutage = application.warms.filter(({ at }) => at > start + 6 * SECOND && at <= start + 14 * SECOND);
  expect([inOutage, await lastPass()]).toMatchObject([[], { warmed: 40, requests: 40 }]);
});

test("100 quick warms take no more Postgres requests than one", async () => {
  const requestsFor = async (shapes: number) => {
    await world.set({ WEB_ANALYTICS_WARMING_MAX_SHAPES: shapes });
    await planNext();
    world.calls.length = 0;
    await world.runUntil(world.ago(-15 * MINUTE));
    return [world.calls.filter(({ service }) => service === "postgres").length, (await lastPass()).warmed];
  };
  await addShapes(1, 100);
  const [requests] = await requestsFor(1);
  expect(await requestsFor(100)).toEqual([requests, 100]);
});

test("a message that the last release queued is cleared", async () => {
  await world.stack.queues.call("SendMessage", "warm", {
    MessageBody: '{"pass_id":"old","project_id":"1","shapes":[{"shape_id":"a","query":"{}"}]}',
  });
  await world.drain(["warm"]);
  expect([await world.held("warm"), await world.held("warm-dlq")]).toEqual([0, 0]);
});
