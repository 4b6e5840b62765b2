// Settling a pass from the demand store: when it happens, and what it finds.
import sql from "sql-template-tag";
import { beforeEach, describe, expect, test } from "vitest";
import { forerunner } from "../../../test/support/cli.ts";
import { range } from "../../../test/support/random.ts";
import { usePasses } from "../../../test/support/use-passes.ts";
import { DAY, HOUR, MINUTE } from "../../runtime/time.ts";
import { connectWarmPlanner } from "../send/warm-planner.ts";
import { payoffNote, readPayoff } from "./payoff.ts";
import { settlePasses } from "./settle.ts";

const { world, application, pass, planNext } = await usePasses();
const QUERY = { kind: "WebQ" };
const COST_MS = 4000;

beforeEach(async () => {
  await world.set({ WEB_ANALYTICS_WARMING_MIN_CHANCE: 0.0001, WEB_ANALYTICS_WARMING_DAYS: 4 });
  application.msOf = () => COST_MS;
});

/** Someone has come at 13:30 on each of the last days. With `logsHits`, they then reloaded. */
function addVisits({ logsHits = false } = {}) {
  const visits = range(3).map((day) => world.ago((day + 1) * DAY - 90 * MINUTE));
  return world.addLog(
    ...visits.map((at) => world.runs(7, QUERY, 1, { at, ms: COST_MS })),
    ...visits.map((at) => world.runs(7, QUERY, Number(logsHits), { at: at + MINUTE, ms: 2, cache_hit: true })),
  );
}

/** The pass of 13:05 warms the query, and is the last: from then on the planner only reads the log and settles. */
async function warmOnce() {
  const { id, started_at } = await pass(1);
  expect(application.warms).toHaveLength(1);
  world.configure({});
  return {
    /** Logs a user's request, so many minutes after the warm. */
    request: (minutes: number, tags = {}) =>
      world.addLog(world.runs(7, QUERY, 1, { at: Number(started_at) + minutes * MINUTE, ms: COST_MS, ...tags })),
    payoff: async () => (await world.rows(sql`select payoff from warm_passes where id = ${id}`))[0].payoff,
  };
}

async function planAfter(hours: number) {
  world.advance((hours - 1) * HOUR);
  await planNext();
}

describe("the time up to which the store is complete", () => {
  test("a pass whose results have just expired waits for rows that are still on their way to the log", {
    tags: "slow",
  }, async () => {
    await world.set({ WEB_ANALYTICS_WARMING_FRESH_SECONDS: 6900 });
    await addVisits();
    const { request, payoff } = await warmOnce();
    // At 15:05, its result has been gone for 5 minutes.
    await planAfter(2);
    expect(await payoff()).toBeNull();
    await request(105);
    await planAfter(1);
    expect((await payoff()).missed.ms).toBe(COST_MS);
  });

  test("a pass waits while ClickHouse is down, and is then settled with the miss that happened meanwhile", async () => {
    await addVisits();
    const { request, payoff } = await warmOnce();
    await request(25);
    world.isClickHouseDown = true;
    await planAfter(5);
    expect(await payoff()).toBeNull();
    world.isClickHouseDown = false;
    await planAfter(1);
    expect((await payoff()).missed.ms).toBe(COST_MS);
  });

  test("after an outage of over a day, a pass waits until a selection has filled the gap", {
    tags: "slow",
  }, async () => {
    await addVisits();
    const { request, payoff } = await warmOnce();
    await request(25);
    // The hourly ingest reads only the last day.
    await planAfter(30);
    expect(await payoff()).toBeNull();
    await world.fire("selector");
    await planAfter(1);
    expect((await payoff()).missed.ms).toBe(COST_MS);
  });

  test("while ClickHouse is down, warming goes on for a day, with the failure counted, and then stops", {
    tags: "slow",
  }, async () => {
    await world.set({ WEB_ANALYTICS_WARMING_MIN_CHANCE: 0 });
    await addVisits();
    await pass(1);
    world.isClickHouseDown = true;
    world.advance(22 * HOUR);
    expect(await pass(1)).toMatchObject({ warmed: 1 });
    expect(world.metrics.SelectionFailures).toBe(1);

    await expect(pass(1)).rejects.toThrow(/ClickHouse/);
    await world.runUntil(world.ago(-15 * MINUTE));
    expect(application.requests).toHaveLength(2);

    world.isClickHouseDown = false;
    expect(await pass(1)).toMatchObject({ warmed: 1 });
  });
});

test("a pass that warms every hour has no forecast to hold misses against", async () => {
  await world.set({ WEB_ANALYTICS_WARMING_MIN_CHANCE: 0 });
  await addVisits();
  const { request, payoff } = await warmOnce();
  await request(25);
  await planAfter(2);
  expect(await payoff()).toMatchObject({ warms: 1, missed: null });
});

test("hits that the application has only just begun to log are no misses, with a tag or without", async () => {
  await addVisits();
  const { request, payoff } = await warmOnce();
  await request(10, { ms: 40, cache_hit: true });
  await request(25, { ms: 2 });
  await planAfter(2);
  // Nothing is counted, since the pass's selection knew of no hits.
  expect(await payoff()).toMatchObject({ counted: null, missed: { ms: 0 } });
});

test("a TTL that only the application's answer gives decides when a pass is settled, and what is a miss", {
  tags: "slow",
}, async () => {
  Object.assign(application, { tellsExpiry: true, freshMs: 3 * HOUR });
  await addVisits();
  const { request, payoff } = await warmOnce();
  await planAfter(2);
  expect(await payoff()).toBeNull();
  await request(150);
  await planAfter(2);
  expect((await payoff()).missed.ms).toBe(COST_MS);
});

test("where hits are logged, settling counts them without a statement to ClickHouse", async () => {
  await addVisits({ logsHits: true });
  const { request, payoff } = await warmOnce();
  await request(25, { ms: 2, cache_hit: true });
  world.cut("postgres", "set payoff");
  await planAfter(2);
  expect(await payoff()).toBeNull();

  world.fault = undefined;
  world.calls.length = 0;
  await settlePasses(connectWarmPlanner(world.host));
  expect(world.reads()).toEqual([]);
  expect(payoffNote(await readPayoff(world.db, 1, world.time))).toMatch(
    /saved users 4 s of query time, counted from the cache hits in the log\./,
  );
});

test("with a TTL under 15 minutes, the payoff says that it is approximate", async () => {
  await world.set({ WEB_ANALYTICS_WARMING_FRESH_SECONDS: 300 });
  await addVisits({ logsHits: true });
  const { request } = await warmOnce();
  await request(2, { ms: 2, cache_hit: true });
  await planAfter(2);
  const payoff = await readPayoff(world.db, 1, world.time);
  expect(payoff.total.measured).toMatchObject({ read: 1, waiting_saved_seconds: 4, is_approximate: true });
  expect(payoffNote(payoff)).toContain("only approximately");
});

describe("when the application says that its data has changed", () => {
  test("a user who then has a warmed result computed again has not missed it", async () => {
    await addVisits();
    const { request, payoff } = await warmOnce();
    world.advance(10 * MINUTE);
    await world.api("POST", "/projects/7/warm", { force: true });
    await request(25);
    await planAfter(2);
    expect((await payoff()).missed.ms).toBe(0);
  });

  test("a hit after the requested warm is credited to that warm alone, and each command tells the two apart", async () => {
    application.logsHits = true;
    await addVisits({ logsHits: true });
    await pass(1);
    expect(await application.ask("7", QUERY)).toBe(true);
    world.advance(10 * MINUTE + 500);
    await world.api("POST", "/projects/7/warm", { force: true });
    await world.drain(["warm"]);
    world.advance(MINUTE);
    expect(await application.ask("7", QUERY)).toBe(true);
    world.configure({});
    await planAfter(3);

    const { total } = await readPayoff(world.db, 1, world.time);
    expect(total).toMatchObject({ warms: 2, measured: { waiting_saved_seconds: 8 } });
    expect(total.requested).toEqual({ warms: 1, query_seconds: 4, waiting_saved_seconds: 4 });
    expect(world.metrics).toMatchObject({ WarmSeconds: 8, WarmSecondsSpared: 8, WarmSecondsMissed: 0 });
    const status = (await forerunner(["status"], world.commandEnv())).stdout;
    expect(status).toMatch(/requested warms +since .*1 warmed/);
    expect(status).toContain("the application asked for 1 warm, which took 4 s and saved 4 s");
    expect((await forerunner(["explain", "7"], world.commandEnv())).stdout).toContain("warmed (on request)");
  });
});
