import sql from "sql-template-tag";
import { afterAll, beforeEach, expect, test } from "vitest";
import { batchOf, SCAN_SECRET, startAgent } from "../../test/support/agent.ts";
import { range } from "../../test/support/random.ts";
import { useWorld } from "../../test/support/use-world.ts";
import { postgresProbes } from "../doctor/postgres.ts";
import { DAY, HOUR } from "../runtime/time.ts";
import { readTick } from "./planning/decisions.ts";

const world = await useWorld({ readsClickHouse: false });
const agent = await startAgent();
afterAll(agent.close);
const IDS = range(12).map((n) => `p${n}`);
const costing = (cost_usd: unknown, batch: object = batchOf("x")) => {
  agent.answer = () => Response.json({ ...batch, cost_usd });
};
const later = () => {
  agent.answer = () => new Response(null, { status: 202 });
};
const refresh = (id: string) => world.api("POST", `/projects/${id}/suggestions/refresh`);
const scan = async (id: string) => {
  const { body } = await refresh(id);
  await world.drain();
  return body.scan_id;
};
const daily = () =>
  world.rows(sql`select day::text, runs, cost_usd, priced from signals_scout_suggestion_runs order by 1`);
const touched = async () =>
  (
    await world.rows(
      sql`select from projects where last_requested_at is not null or status is not null or scan_failures > 0`,
    )
  ).length;

beforeEach(async () => {
  world.configure({ SCAN_URL: agent.url, SCAN_SECRET });
  agent.requests.length = 0;
  await world.addProjects(...IDS);
  await world.enable({ min_events_in_window: 0, min_active_days_in_window: 0 });
});

test("a cost goes into the run, the event and the daily view, and outlives its project", async () => {
  costing(0.1);
  await scan("p0");
  costing("0.20");
  await scan("p1");
  expect((await world.standing("p0")).runs).toMatchObject([{ cost_usd: 0.1 }]);
  expect(world.published.map(({ detail }) => detail.cost_usd)).toEqual([0.1, 0.2]);
  await world.api("DELETE", "/projects/p1");
  expect(await daily()).toEqual([{ day: "2026-03-16", runs: 1, cost_usd: 0.3, priced: 2 }]);
});

test.each(["free", "", -1, 1e300, true, [1], { usd: 1 }])(
  "a cost of %j loses no batch, now or later",
  async (cost_usd) => {
    costing(cost_usd);
    await scan("p0");
    later();
    expect((await world.api("POST", `/scans/${await scan("p1")}/result`, { ...batchOf("x"), cost_usd })).status).toBe(
      200,
    );
    expect(await world.rows(sql`select status, cost_usd from runs`)).toEqual(
      Array(2).fill({ status: "completed", cost_usd: null }),
    );
    expect(world.logs.filter((line) => line.includes("cost_usd is not"))).toHaveLength(2);
  },
);

test("a scan that fails, or reports too late, has cost money too, once", async () => {
  costing(1, { items: "none" });
  await scan("p0");
  later();
  const id = await scan("p1");
  world.advance(HOUR);
  await scan("p1");
  for (const _ of range(2))
    expect((await world.api("POST", `/scans/${id}/result`, { items: [], cost_usd: 2 })).status).toBe(409);
  expect(await daily()).toMatchObject([{ runs: 2, cost_usd: 3 }]);
});

test("at the budget scans stop, nobody loses a turn, and the next UTC day goes on from there", async () => {
  await world.set({ daily_budget_usd: 1 });
  costing(0.4);
  const planned = await world.tick();
  await world.drain();
  expect([agent.requests.length, await touched()]).toEqual([3, 3]);
  expect(await refresh("p5")).toEqual({ status: 429, body: { error: expect.stringContaining("daily_budget_usd") } });
  world.advance(11 * HOUR);
  expect([await world.tick(["check", "scan"]), await touched()]).toEqual([[], 3]);
  world.advance(HOUR);
  const calledOff = planned.filter((turn) => !agent.requests.some(({ body }) => turn === `${body.project_id} scan`));
  expect((await world.tick()).slice(0, 7)).toEqual(calledOff);
  await world.drain();
  expect(await daily()).toMatchObject(Array(2).fill({ runs: 3, cost_usd: 1.2 }));
});

test("a budget that is spent to the cent starts no further scan", async () => {
  await world.set({ daily_budget_usd: 1 });
  costing(0.5);
  for (const id of ["p0", "p1"]) await scan(id);
  expect((await refresh("p2")).status).toBe(429);
});

/** Has the agent post a batch for each scan that it has been given since it last did. */
async function report(answer: object) {
  for (const { body } of agent.requests.splice(0))
    await world.api("POST", `/scans/${body.scan_id}/result`, { items: [], ...answer });
}

test.each([
  ["a new stage", false],
  ["a stage that has used the built-in rules", true],
])("with a budget, %s runs one scan until the agent has completed it, and loses none", async (_, wasBuiltIn) => {
  await world.set({ daily_budget_usd: 1 });
  if (wasBuiltIn) {
    world.configure({});
    await scan("p11");
    world.configure({ SCAN_URL: agent.url, SCAN_SECRET });
  }
  later();
  await world.tick(["check", "scan"], 10);
  expect(agent.requests).toHaveLength(1);
  await report({ cost_usd: 0.4 });
  await world.set({ max_children_per_tick: 0 });
  await world.tick(["check", "scan"], 10);
  await report({ cost_usd: 0.4 });
  expect(await daily()).toMatchObject([{ cost_usd: 1.2 }]);
});

test("a scan that must wait is sent again, also if its scanner was quicker than the one who sent it", async () => {
  await world.set({ daily_budget_usd: 1, max_children_per_tick: 0 });
  later();
  await scan("p0");
  world.fault = async ({ body }) =>
    void (body.includes("set send_owed = false where id") && (await world.drain(["scan"])));
  await refresh("p1");
  world.fault = undefined;
  await report({ cost_usd: 0.1 });
  await world.tick(["scan"]);
  expect(agent.requests.map(({ body }) => body.project_id)).toEqual(["p1"]);
});

test("if the agent's answers carry no cost, scans go on, and doctor says that the budget cannot hold", async () => {
  const examine = () =>
    postgresProbes(world.host)
      .find(({ name }) => name === "budget")
      .run();
  await world.set({ daily_budget_usd: 1 });
  expect(await examine()).toMatchObject({ status: "ok" });
  costing(undefined);
  await scan("p0");
  expect(await examine()).toMatchObject({ status: "warn", detail: expect.stringContaining("cannot hold") });
  later();
  await world.tick(["check", "scan"], 10);
  expect(agent.requests).toHaveLength(11);
});

test("racing scanners start nothing once the budget is spent, manual scans included", { tags: "race" }, async () => {
  await world.set({ daily_budget_usd: 1 });
  later();
  const first = await scan("p0");
  await refresh("p1");
  await world.tick();
  await world.api("POST", `/scans/${first}/result`, { items: [], cost_usd: 1 });
  await world.drain(["scan"], 10);
  expect([agent.requests.length, await touched(), world.metrics.ScansFailed]).toEqual([1, 1, undefined]);
});

test("racing scanners leave room for the scans under way, at their usual cost", { tags: "race" }, async () => {
  await world.set({ daily_budget_usd: 2 });
  costing(0.5);
  await scan("p0");
  later();
  await world.tick();
  await world.drain(["scan"], 10);
  expect([agent.requests.length, await touched()]).toEqual([4, 4]);
});

test("the fleet's refreshes are bounded for each UTC day, also when they race or their projects are deleted", {
  tags: "race",
}, async () => {
  await world.set({ max_manual_scans_per_day: 3 });
  await refresh("p0");
  await world.api("DELETE", "/projects/p0");
  const refused = (await Promise.all(IDS.slice(1).map(refresh))).filter(({ status }) => status !== 202);
  expect(refused).toEqual(
    Array(9).fill({ status: 429, body: { error: expect.stringContaining("max_manual_scans_per_day") } }),
  );
  world.advance(DAY / 2);
  expect((await refresh("p11")).status).toBe(202);
});

test("refreshes at once are refused, or called off, once those under way will use the budget", {
  tags: "race",
}, async () => {
  await world.set({ daily_budget_usd: 1.5 });
  costing(0.5);
  await scan("p0");
  later();
  const answers = await Promise.all(IDS.slice(1).map(refresh));
  await world.drain(["scan"], 10);
  expect([agent.requests.length, answers.filter(({ status }) => status === 429).length]).toEqual([3, 9]);
});

test("an agent can report a failure, and its cost counts: late, with a 500 at each try, or for a deleted project", async () => {
  later();
  expect(
    await world.api("POST", `/scans/${await scan("p0")}/result`, { error: "out of tokens", cost_usd: 7 }),
  ).toMatchObject({ status: 200 });
  expect((await world.standing("p0")).runs).toMatchObject([
    { status: "failed", error: "the agent reported: out of tokens", cost_usd: 7 },
  ]);

  await world.set({ max_children_per_tick: 1 });
  await world.tick(["check", "scan"]);
  const { project_id, scan_id, result_token } = agent.requests.at(-1).body;
  await world.api("DELETE", `/projects/${project_id}`);
  expect((await world.api("POST", `/scans/${scan_id}/result`, { items: [], cost_usd: 20 }, result_token)).status).toBe(
    409,
  );

  agent.answer = () => Response.json({ cost_usd: 100 }, { status: 500 });
  await scan("p5");
  expect(await daily()).toMatchObject([{ cost_usd: 527, priced: 3 }]);
});

test("one outlier does not set the cost that is expected of a scan", async () => {
  for (const [index, cost] of [0.5, 1200, 0.5].entries()) {
    costing(cost);
    await scan(`p${index}`);
  }
  world.advance(DAY);
  await world.set({ daily_budget_usd: 20 });
  later();
  await world.tick(["check", "scan"]);
  expect(agent.requests.length).toBe(3 + 9);
});

test("a tick says how many of the scans that it forwarded were called off", async () => {
  await world.set({ daily_budget_usd: 1 });
  costing(0.4);
  await world.tick(["check"]);
  await world.drain();
  expect(await readTick(world.db)).toMatchObject({ forwarded: 10, called_off: 7 });
});
