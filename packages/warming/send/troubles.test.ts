// Troubles of the application or of some tenants: what they cost the healthy warms, and whether their cause shows.
import sql from "sql-template-tag";
import { expect, test } from "vitest";
import { range } from "../../../test/support/random.ts";
import { useGivenSelection } from "../../../test/support/use-given-selection.ts";
import { usePasses } from "../../../test/support/use-passes.ts";
import { passProbes } from "../../doctor/passes.ts";
import { HOUR, MINUTE, SECOND } from "../../runtime/time.ts";
import { describeFailures } from "../payoff/totals.ts";

const { world, application, lastPass, planNext, pass, manual } = await usePasses({ readsClickHouse: false });
const addShapes = useGivenSelection(world);
const ids = (count: number) => range(count).map((n) => n + 1);
const status = (code: number, headers = {}) => new Response("", { status: code, headers });
const shapeOf = (text: string) => JSON.parse(text).query.n;
const requestsOf = (id: string) => application.requests.filter(({ project }) => project === id);
const doctor = () => passProbes(world.host)[0].run();

/** A pass in which everything is answered with `code` for a while, from its third second on. */
async function passWithOutage(code: number, ms: number) {
  await planNext();
  const from = world.ago(-2.5 * SECOND);
  application.misbehave = () => (world.ago(0) >= from && world.ago(0) < from + ms ? status(code) : undefined);
  await world.runUntil(world.ago(-30 * MINUTE));
  return lastPass();
}

test.each([
  [404, 10, 12],
  [401, 10, 12],
  [404, 600, 12],
  [404, 10, 1],
  [502, 10, 1],
])("%i to everything for %i s in mid-pass costs %i projects no warm", async (code, seconds, projects) => {
  await addShapes(ids(projects), 10);
  application.msOf = () => SECOND;
  expect(await passWithOutage(code, seconds * SECOND)).toMatchObject({ warmed: 10 * projects, stopped: null });
  expect(world.metrics.WarmTokenRejected).toBeUndefined();
});

test.each([404, 502])("an outage of %is that ends before a slow warm does costs no warm", async (code) => {
  await addShapes("slow", 1, { more: 5 });
  await addShapes(ids(40), 3);
  application.msOf = (project) => (project === "slow" ? 20 * SECOND : SECOND);
  expect(await passWithOutage(code, 10 * SECOND)).toMatchObject({ warmed: 121 });
});

test.each([
  [20, 3600],
  [2, 100],
])("%i tenants that hang leave the others their warms, under a budget of %i s", async (count, budget) => {
  await world.set({ WEB_ANALYTICS_WARMING_BUDGET_SECONDS: budget });
  world.configure({ ...application.env, WARM_CONCURRENCY: String(Math.min(count, 10)) });
  const hanging = ids(count).map((n) => `hangs${n}`);
  await addShapes(hanging, 6, { ms: SECOND, more: 5 });
  await addShapes(ids(10), 2, { ms: SECOND });
  application.msOf = (project) => (hanging.includes(project) ? 10 * MINUTE : SECOND);
  expect(await pass(54)).toMatchObject({ warmed: 20, failed: 6 * count, dropped: 0 });
  expect(Math.max(...hanging.map((id) => requestsOf(id).length))).toBe(2);
});

test("a timeout counts against the budget at its estimate", async () => {
  await addShapes(1, 1, { ms: 3 * SECOND });
  application.msOf = () => 10 * MINUTE;
  expect(await pass()).toMatchObject({ failed: 1, spent_ms: 3 * SECOND });
});

test("a project that timed out gets no warm from the next sender either", async () => {
  await addShapes("hangs", 6, { more: 5 });
  await addShapes(ids(8), 4);
  world.configure({ ...application.env, WARM_CONCURRENCY: "1" });
  application.msOf = () => 10 * MINUTE;
  await planNext();
  // The pause that this asks for is too long to sleep through, so the first sender hands on.
  const until = world.ago(-3 * MINUTE);
  application.misbehave = (project) => {
    if (project === "hangs") return undefined;
    return world.ago(0) < until ? status(503, { "retry-after": "240" }) : Response.json({ is_cached: false });
  };
  await world.runUntil(world.ago(-20 * MINUTE));
  expect(await lastPass()).toMatchObject({ warmed: 32, failed: 6 });
  expect(requestsOf("hangs")).toHaveLength(2);
});

test("two queries that always time out do not keep their project's others cold for good", async () => {
  await addShapes(1, 6);
  application.msOf = (_, query) => (query.n < 2 ? 10 * MINUTE : SECOND);
  await pass();
  expect(await pass()).toMatchObject({ warmed: 4 });
});

test("a tenant that is deleted after it timed out leaves no trace in the pass", async () => {
  await addShapes("hangs", 1);
  application.msOf = () => 10 * MINUTE;
  await pass();
  const traces = () => world.rows(sql`select from warm_passes where pauses::text like '%hangs%'`);
  expect(await traces()).toHaveLength(1);
  await world.api("DELETE", "/projects/hangs");
  expect(await traces()).toHaveLength(0);
});

test.each([0, 5])("a 404 for tile %i alone is a failure, and its project is not gone", async (tile) => {
  await addShapes(1, 6);
  await addShapes("gone", 2);
  application.misbehave = (project, text) => (project === "gone" || shapeOf(text) === tile ? status(404) : undefined);
  expect(await pass()).toMatchObject({ warmed: 5, failed: 1, project_gone: 2 });
});

test("a 404 for the only tile that is due is a failure, while its project's other results are fresh", async () => {
  await addShapes(1, 3);
  // The answers will give all three a TTL of 6 hours, so what the log shows must have expired by that too.
  world.advance(6 * HOUR);
  const fresh = () => Response.json({ is_cached: false, cache_target_age: world.ago(-6 * HOUR) });
  application.misbehave = (_, text) => (shapeOf(text) === 0 ? status(404) : fresh());
  await pass();
  expect(await pass()).toMatchObject({ shapes: 1, failed: 1, project_gone: 0 });
});

test("gone tenants at the list's end look like an outage for one pass only, and cost the others nothing", {
  tags: "slow",
}, async () => {
  await addShapes(ids(20), 2, { more: 5 });
  await addShapes(["gone1", "gone2", "gone3", "gone4"], 5);
  application.msOf = () => SECOND;
  application.misbehave = (project) => (project.startsWith("gone") ? status(404) : undefined);
  expect(await pass(54)).toMatchObject({ warmed: 40 });
  expect(await pass()).toMatchObject({ warmed: 40, project_gone: 20 });
});

test("queries that cannot be put into a request cost the others nothing, and their cause is counted", async () => {
  world.configure({ ...application.env, WARM_URL: `${application.env.WARM_URL}/{query.card}` });
  await addShapes(ids(30), 1, { more: 5 });
  await addShapes("has card", 2, { card: 7 });
  expect(await manual()).toMatchObject({
    warmed: 2,
    failed: 30,
    requests: 2,
    causes: [{ warms: 30, problem: expect.stringContaining("no field for {query.card}") }],
  });
});

test("each cause of failed warms is told, with the warms that were not sent because of it", async () => {
  await addShapes(ids(3), 10);
  application.misbehave = (project, text) => {
    if (project === "1") return status(500);
    return project === "2" && shapeOf(text) === 3 ? Response.json({ error: "tenant-text" }) : undefined;
  };
  expect(describeFailures(await pass())).toEqual([
    "10 warms failed: HTTP 500.",
    "1 warm failed: the answer holds an error.",
  ]);
});

test("doctor warns of a cause of failed warms though others succeed, until it is gone", async () => {
  await addShapes(1, 3);
  application.misbehave = (_, text) => (shapeOf(text) === 0 ? status(400) : undefined);
  await pass();
  expect(await doctor()).toMatchObject({ status: "warn", detail: expect.stringContaining("1 warm failed: HTTP 400") });
  application.misbehave = () => undefined;
  await pass();
  expect(await doctor()).toMatchObject({ status: "ok" });
});

test("doctor names the outage for which warms were dropped", { tags: "slow" }, async () => {
  await addShapes(ids(12), 10);
  application.msOf = () => SECOND;
  await passWithOutage(502, 60 * MINUTE);
  await world.runUntil(world.ago(-26 * MINUTE));
  expect(await doctor()).toMatchObject({ status: "warn", detail: expect.stringContaining("HTTP 502") });
});

test("one tenant's long Retry-After drops no warm, in that pass or the next", async () => {
  await addShapes("limited", 10, { more: 5 });
  await addShapes(ids(5), 2);
  application.misbehave = (project) => (project === "limited" ? status(429, { "retry-after": "86400" }) : undefined);
  await pass();
  const second = await pass();
  await planNext();
  expect(world.metrics.WarmsDropped).toBe(0);
  expect(second).toMatchObject({ warmed: 10, causes: [{ warms: 10, problem: expect.stringContaining("to wait") }] });
});
