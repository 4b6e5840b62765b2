// Days of warming through the real handlers, against an application with a real cache, held against what `savings` predicts.

import { afterAll, expect, test } from "vitest";
import { HOUR } from "../../packages/runtime/time.ts";
import { readPayoff } from "../../packages/warming/payoff/payoff.ts";
import { readPasses } from "../../packages/warming/payoff/totals.ts";
import { startApplication } from "../support/application.ts";
import type { Request } from "../support/habits.ts";
import { asLogRows, fleetRequests } from "../support/habits.ts";
import { replayLog } from "../support/judged.ts";
import { range, seeded } from "../support/random.ts";
import { useWorld } from "../support/use-world.ts";

const world = await useWorld();
const application = await startApplication(world);
afterAll(application.close);

/** A Monday, with 14 days of log before it. */
const MONDAY = Date.UTC(2026, 2, 16) / 1000;
const FIRST = MONDAY - 14 * 86_400;
const BUDGET_SECONDS = 50;

function people(): Request[] {
  const random = seeded("week");
  const visit = (project: string, day: number, hour: number, ms = 5000) => ({
    time: FIRST + day * 86_400 + Math.floor(hour * 3600),
    project,
    query: { kind: "WebOverviewQuery" },
    ms,
  });
  return range(21).flatMap((day) => [
    ...(day % 7 < 5 ? [visit("weekday", day, 9.5 + 0.3 * random.next())] : []),
    ...(day % 7 === 0 ? [visit("monday", day, 8.5 + 0.3 * random.next())] : []),
    ...(day < 6 ? [visit("abandoned", day, 15.5)] : []),
    ...range(48).map((n) => visit("poll", day, n / 2, 20)),
  ]);
}

/** Simulates two weeks, and then `days` with warming on. Gives what users met in those, and what `savings` expected. */
async function liveWeek(days: number) {
  const END = MONDAY + days * 86_400;
  const requests = [...people(), ...fleetRequests("week", 30, FIRST, 21)].sort((a, b) => a.time - b.time);
  // Scoring starts a lookback after the first request.
  requests.unshift({ time: FIRST, project: "first", query: { kind: "WebQ" }, ms: 1 });
  const costs = new Map(requests.map(({ project, query, ms }) => [project + JSON.stringify(query), ms]));
  for (const request of requests) request.ms = costs.get(request.project + JSON.stringify(request.query));
  await world.set({
    WEB_ANALYTICS_WARMING_ENABLED: true,
    WEB_ANALYTICS_WARMING_BUDGET_SECONDS: BUDGET_SECONDS,
    WEB_ANALYTICS_WARMING_FRESH_SECONDS: 3600,
  });

  await world.addLog(asLogRows(requests));
  const question = {
    until: new Date(END * 1000),
    days: 14 + days,
    hits: "seen",
  } as const;
  const { savings } = await replayLog(world, question);
  await world.clickhouse("TRUNCATE TABLE query_log");

  application.reset();
  Object.assign(application, {
    logsHits: true,
    logsAtOnce: false,
    msOf: (project, query) => costs.get(project + JSON.stringify(query)),
  });
  world.configure(application.env);
  const met: (Request & { hit: boolean })[] = [];
  async function simulateUntil(time: number) {
    for (let next = requests[met.length]; next?.time <= time; next = requests[met.length]) {
      if (next.time >= MONDAY) await world.runUntil(next.time * 1000);
      met.push({
        ...next,
        hit: await application.ask(next.project, next.query, { at: next.time * 1000, ms: next.ms }),
      });
    }
    await world.runUntil(time * 1000);
    await application.flush();
  }
  world.time = new Date(MONDAY * 1000);
  for (let hour = MONDAY; hour < END; hour += 3600) {
    await simulateUntil(hour);
    await world.fire("selector");
    await simulateUntil(hour + 300);
    await world.fire("warmPlanner");
    world.calls.length = 0;
  }
  await simulateUntil(END);
  // The last passes' payoff is known once their results have expired.
  world.configure({});
  world.advance(3 * HOUR);
  await world.fire("warmPlanner");

  const expiry = new Map<string, number>();
  const cold = met.filter(({ project, query, time }) => {
    const key = project + JSON.stringify(query);
    return (expiry.get(key) ?? 0) <= time && expiry.set(key, time + 3600);
  });
  const seconds = (some: { ms: number }[]) => some.reduce((sum, { ms }) => sum + ms, 0) / 1000;
  const [week, coldSeconds] = [
    met.filter(({ time }) => time >= MONDAY),
    seconds(cold.filter(({ time }) => time >= MONDAY)),
  ];
  const savedSeconds = coldSeconds - seconds(week.filter(({ hit }) => !hit));
  const { warms } = application;
  const truth = {
    waiting_saved: savedSeconds / coldSeconds,
    cost: seconds(warms) / coldSeconds,
    read: warms.filter(({ read }) => read).length / warms.length,
  };
  const predicted = savings.policies.find(({ in_force }) => in_force);
  const { total: payoff } = await readPayoff(world.db, 30, world.time);
  console.log(
    JSON.stringify({ truth, savedSeconds, warms: warms.length, warmSeconds: seconds(warms), predicted, payoff }),
  );
  return { week, truth, savedSeconds, predicted, payoff, warmSeconds: seconds(warms) };
}

const expectWithin = (share: number, found: number, wanted: number) =>
  expect(Math.abs(found / wanted - 1)).toBeLessThan(share);

test("with hits logged, two days come within 10% of the prediction, and their payoff is counted rightly", {
  tags: "study",
}, async () => {
  const { week, truth, savedSeconds, predicted, payoff, warmSeconds } = await liveWeek(2);
  for (const figure of ["waiting_saved", "cost", "read"]) expectWithin(0.1, truth[figure], predicted[figure]);

  const hits = (project: string) => week.filter((request) => request.project === project).map(({ hit }) => hit);
  const warmsOf = (project: string) => application.warms.filter((warm) => warm.project === project);
  expect([hits("weekday"), hits("monday"), warmsOf("poll")]).toEqual([[true, true], [true], []]);
  expect(warmsOf("abandoned").length).toBeLessThan(3);

  const slowest = Math.max(...application.warms.map(({ ms }) => ms));
  for (const warms of Map.groupBy(application.warms, ({ at }) => Math.floor(at / HOUR)).values()) {
    expect(warms.reduce((sum, { ms }) => sum + ms, 0)).toBeLessThanOrEqual(BUDGET_SECONDS * 1000 + 2 * slowest);
  }
  expect((await readPasses(world.db, world.time, { limit: 200 })).some(({ over_budget }) => over_budget)).toBe(true);

  expect([payoff.measured.by, payoff.warms]).toEqual(["hits", application.warms.length]);
  expectWithin(0.03, payoff.measured.read, truth.read);
  expectWithin(0.05, payoff.measured.waiting_saved_seconds, savedSeconds);
  expectWithin(0.05, payoff.query_seconds, warmSeconds);
});
