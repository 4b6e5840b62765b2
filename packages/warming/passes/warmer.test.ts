import { once } from "node:events";
import { createServer } from "node:http";
import { text as readText } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { beforeEach, expect, onTestFinished, test } from "vitest";
import { createWarmer } from "../../../functions/warmer.ts";
import { range } from "../../../test/support/random.ts";
import { usePasses } from "../../../test/support/use-passes.ts";
import { HOUR, MINUTE } from "../../runtime/time.ts";

const { world, application, lastPass, planNext, pass, manual, addShapes } = await usePasses();
const status = (code: number, headers = {}) => new Response("", { status: code, headers });
const isShape = (text: string, ...numbers: number[]) => numbers.includes(JSON.parse(text).query.n);
beforeEach(() => {
  application.logsAtOnce = false;
});

test("a project has at most two requests in flight and each warm is sent once, over repeated plans and messages", async () => {
  const project = "a/b?\uffff😀";
  await world.addLog(...range(12).map((n) => world.runs(project, { kind: "WebQ", n, filter: "😀".repeat(60_000) }, 2)));
  const inFlight = { now: 0, most: 0 };
  application.misbehave = async () => {
    inFlight.most = Math.max(inFlight.most, ++inFlight.now);
    await sleep(30);
    inFlight.now--;
  };
  await Promise.all([world.fire("warmPlanner"), world.fire("warmPlanner")]);
  world.delayed.push(...world.delayed, ...world.delayed);
  await world.runUntil(world.ago(-20 * MINUTE), 6);
  expect([inFlight.most, application.requests.length, application.requests[0]?.project]).toEqual([2, 12, project]);
  expect(await lastPass()).toMatchObject({ shapes: 12, warmed: 12 });
});

test.each([
  ["a redirect to a login page", () => Response.redirect(`${application.url}/projects/login`, 302)],
  ["HTML", () => new Response("<html>")],
  ["an error", () => Response.json({ error: "tenant-text" })],
  ["HTTP 500", () => Response.json({}, { status: 500 })],
  ["an acceptance", () => Response.json({}, { status: 202 })],
  ["a place in a queue", () => Response.json({ status: "queued" })],
  ["a nested failure", () => Response.json({ result: [{ chart_id: 1, viz_error: "tenant-text" }] })],
  ["a failed query's status", () => Response.json({ is_cached: false, query_status: { error: true } })],
])("%s is a failure", async (_, answer) => {
  await addShapes(1, 1);
  application.misbehave = answer;
  expect(await pass()).toMatchObject({ failed: 1, warmed: 0, already_fresh: 0 });
  expect(application.requests).toHaveLength(1);
  expect(world.logs.join()).not.toMatch(/tenant-text|warm-secret|WebQ/);
});

test.each([
  [
    "rows that speak of failures",
    () => Response.json({ is_cached: false, results: [{ status: "failed", error: "TypeError" }] }),
  ],
  ["a result too long to keep", () => Response.json({ results: "x".repeat(20_000_000) })],
])("an answer with %s is a success", async (_, answer) => {
  await addShapes(1, 1);
  application.misbehave = answer;
  expect(await pass()).toMatchObject({ warmed: 1 });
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
    else response.end("{}");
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
  expect([await pass(20), await pass(20), await pass(20)]).toMatchObject([
    { warmed: 8, failed: 2 },
    { warmed: 8, failed: 2 },
    { warmed: 8, backed_off: 2 },
  ]);
  expect(application.requests).toHaveLength(3 * 8 + 2 * 4);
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
    for (const project of range(20)) await addShapes(project + 1, 10);
    application.misbehave = () => status(code);
    await pass(54);
    await planNext();
    expect(world.metrics).toMatchObject({
      WarmsDropped: 200,
      WarmsThrottled: application.requests.length,
      ShapesSucceeded: 0,
    });
    expect(application.requests.length).toBeLessThan(400);
  },
);

test.each([
  [404, { project_gone: 30 }],
  [403, { failed: 30 }],
  [401, { failed: 30 }],
  [500, { failed: 30 }],
])("a project that answers only %i is given up after a few requests, alone", async (code, outcome) => {
  await addShapes(1, 30);
  for (const project of [2, 3, 4]) await addShapes(project, 1);
  application.misbehave = (project) => (project === "1" ? status(code) : undefined);
  expect(await manual()).toMatchObject({ ...outcome, warmed: 3, stopped: null });
  expect(application.requests.length).toBeLessThanOrEqual(5 + 3);
});

test("a token that several projects reject stops the pass and raises the alarm; once mended, nothing is backed off", async () => {
  for (const project of range(12)) await addShapes(project + 1, 4);
  application.misbehave = () => status(401);
  for (const _ of range(3)) expect(await pass()).toMatchObject({ stopped: expect.stringContaining("WARM_TOKEN") });
  expect([application.requests.length <= 3 * 5 * 4, world.metrics.WarmTokenRejected]).toEqual([true, 3]);
  application.reset();
  expect(await pass()).toMatchObject({ warmed: 48 });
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

test("a warmer that runs short of time leaves the rest to its next message", async () => {
  await addShapes(1, 6);
  await world.fire("warmPlanner");
  world.advance(15 * MINUTE);
  const Records = world.delayed
    .splice(0)
    .map(({ body }) => ({ messageId: "m", body, attributes: { ApproximateReceiveCount: "1" } }));
  await createWarmer(world.host)(
    { Records },
    { getRemainingTimeInMillis: () => (application.requests.length ? 20_000 : 120_000) },
  );
  expect(await lastPass()).toMatchObject({ warmed: 2, pending: 4 });
  await world.drain(["warm"]);
  expect([application.requests.length, await lastPass()]).toMatchObject([6, { warmed: 6 }]);
});

test("a message of 100 warms takes no more Postgres requests than a message of one", async () => {
  const requestsFor = async (shapes: number) => {
    await world.set({ WEB_ANALYTICS_WARMING_MAX_SHAPES: shapes });
    await planNext();
    world.calls.length = 0;
    await world.runUntil(world.ago(-15 * MINUTE));
    return [world.calls.filter(({ service }) => service === "postgres").length, (await lastPass()).warmed];
  };
  await addShapes(1, 100);
  expect([await requestsFor(1), await requestsFor(100)]).toEqual([
    [3, 1],
    [3, 100],
  ]);
});

test("a message that the last release queued is cleared", async () => {
  await world.stack.queues.call("SendMessage", "warm", {
    MessageBody: '{"pass_id":"old","project_id":"1","shapes":[{"shape_id":"a","query":"{}"}]}',
  });
  await world.drain(["warm"]);
  expect([await world.held("warm"), await world.held("warm-dlq")]).toEqual([0, 0]);
});
