import { setTimeout as sleep } from "node:timers/promises";
import sql from "sql-template-tag";
import { expect, test } from "vitest";
import { range } from "../../../test/support/random.ts";
import { useGivenSelection } from "../../../test/support/use-given-selection.ts";
import { usePasses } from "../../../test/support/use-passes.ts";
import { outage } from "../../../test/support/world.ts";
import { HOUR, MINUTE, SECOND } from "../../runtime/time.ts";
import { readPasses, troubleOf } from "../payoff/totals.ts";
import { manualPass } from "./passes.ts";
import { connectWarmPlanner, planPass } from "./warm-planner.ts";

const { world, application, lastPass, planNext, pass } = await usePasses({ readsClickHouse: false });
const addShapes = useGivenSelection(world);
const ids = (count: number) => range(count).map((n) => n + 1);
const status = (code: number, headers = {}) => new Response("", { status: code, headers });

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

test("a slow project whose warms fill many pages of the list holds nobody up", { tags: "slow" }, async () => {
  await world.set({ WEB_ANALYTICS_WARMING_MAX_SHAPES_PER_PROJECT: 2000, WEB_ANALYTICS_WARMING_BUDGET_SECONDS: 1e6 });
  await addShapes("slow", 1100, { more: 1 });
  await addShapes(1, 2);
  application.msOf = (project) => (project === "slow" ? 10 : 1);
  expect([await pass(), application.warms[0].project]).toMatchObject([{ warmed: 1102, requests: 1102 }, "1"]);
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

test("a sender whose time runs out hands on by one message, and the next goes on from there", {
  tags: "slow",
}, async () => {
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
  expect(troubleOf(replaced)).toBe("Sending was stopped: a later pass took its place. That left 4 warms unsent.");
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
  const requestsOfPass = async () => {
    await planNext();
    world.calls.length = 0;
    await world.runUntil(world.ago(-15 * MINUTE));
    return [world.calls.filter(({ service }) => service === "postgres").length, (await lastPass()).warmed];
  };
  await addShapes(1, 1);
  const [requests] = await requestsOfPass();
  await addShapes(2, 99);
  expect(await requestsOfPass()).toEqual([requests, 100]);
});

test("a message that the last release queued is cleared", async () => {
  await world.stack.queues.call("SendMessage", "warm", {
    MessageBody: '{"pass_id":"old","project_id":"1","shapes":[{"shape_id":"a","query":"{}"}]}',
  });
  await world.drain(["warm"]);
  expect([await world.held("warm"), await world.held("warm-dlq")]).toEqual([0, 0]);
});
