import { once } from "node:events";
import { createServer } from "node:http";
import { text as readText } from "node:stream/consumers";
import sql from "sql-template-tag";
import { expect, onTestFinished, test } from "vitest";
import { range } from "../../../test/support/random.ts";
import { useGivenSelection } from "../../../test/support/use-given-selection.ts";
import { usePasses } from "../../../test/support/use-passes.ts";
import { passProbes } from "../../doctor/passes.ts";
import { MINUTE, SECOND } from "../../runtime/time.ts";

const { world, application, lastPass, planNext, pass, manual } = await usePasses({ readsClickHouse: false });
const addShapes = useGivenSelection(world);
const ids = (count: number) => range(count).map((n) => n + 1);
const status = (code: number, headers = {}) => new Response("", { status: code, headers });
const isShape = (text: string, ...numbers: number[]) => numbers.includes(JSON.parse(text).query.n);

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

test("two shapes that always answer 503 cost the others nothing, and back off", { tags: "slow" }, async () => {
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
  "a token that every project rejects with %i stops the pass and raises the alarm; once fixed, nothing is backed off",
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

test.each([
  [502, 8],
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
