// When a pass cannot finish, it is the least valuable warms that are dropped.
import sql from "sql-template-tag";
import { expect, test } from "vitest";
import { epochSeconds, floorTo, HOUR, MINUTE } from "../../packages/runtime/time.ts";
import { asLogRows, fleetRequests } from "../support/habits.ts";
import { range } from "../support/random.ts";
import { usePasses } from "../support/use-passes.ts";

const { world, application, planNext, lastPass } = await usePasses();

/** A low MIN_CHANCE makes many warms due, of very different worth. */
async function addFleet(projects: number) {
  world.time = new Date("2026-03-17T08:00:00Z");
  const requests = fleetRequests("best first", projects, epochSeconds(world.time) - 14 * 86_400, 14);
  await world.addLog(asLogRows(requests.filter(({ ms }) => ms > 100)));
  await world.set({ WEB_ANALYTICS_WARMING_MIN_CHANCE: 0.005, WEB_ANALYTICS_WARMING_BUDGET_SECONDS: 1_000_000 });
  application.logsAtOnce = false;
}

async function plan() {
  await planNext();
  return world.rows(sql`select * from warms where outcome is null and pass_id = ${(await lastPass()).id}`);
}

/** The expected saving of the pass's successes, over that of the best warms that `room` allows. */
async function shareOfBest(
  due: Record<string, number>[],
  room: number,
  takes: (warm: Record<string, number>) => number,
) {
  const saving = ({ chance, cost_ms }: Record<string, number>) => chance * cost_ms;
  let left = room;
  const best = due
    .toSorted((a, b) => saving(b) / takes(b) - saving(a) / takes(a))
    .filter((warm) => {
      left -= takes(warm);
      return left >= 0;
    });
  const made = await world.rows(
    sql`select * from warms where outcome = 'warmed' and pass_id = ${(await lastPass()).id}`,
  );
  const share = made.reduce((sum, warm) => sum + saving(warm), 0) / best.reduce((sum, warm) => sum + saving(warm), 0);
  console.log(
    JSON.stringify({
      due: due.length,
      best: best.length,
      made: made.length,
      requests: application.requests.length,
      share,
    }),
  );
  return share;
}

test("with time for a third of what is due, the pass delivers 90% of what the best third would", async () => {
  await addFleet(150);
  const due = await plan();
  // The application works on one query at a time, at a pace that fits a third of them in the pass's 55 minutes.
  const total = due.reduce((sum, { cost_ms }) => sum + cost_ms, 0);
  const costs = new Map(due.map(({ project_id, query, cost_ms }) => [project_id + query, cost_ms]));
  application.misbehave = (project, text) =>
    void world.advance((costs.get(project + JSON.stringify(JSON.parse(text).query)) * 3 * 55 * MINUTE) / total);
  await world.runUntil(world.ago(-55 * MINUTE));
  expect((await lastPass()).dropped).toBeGreaterThan(due.length / 2);
  expect(await shareOfBest(due, total / 3, ({ cost_ms }) => cost_ms)).toBeGreaterThan(0.9);
});

/** Lets `count` requests through in each window, and answers the rest as a rate limiter does. */
function limitKey(count: number, windowMs: number) {
  let [endsAt, used] = [0, 0];
  application.misbehave = () => {
    if (Number(world.time) >= endsAt) [endsAt, used] = [Number(floorTo(world.time, windowMs)) + windowMs, 0];
    if (++used <= count) return undefined;
    return new Response("", {
      status: 429,
      headers: { "retry-after": String(Math.ceil((endsAt - Number(world.time)) / 1000)) },
    });
  };
}

test("behind a limit of 1,200 requests an hour on the whole key, so does each pass once the limit has shown", async () => {
  await addFleet(900);
  limitKey(1200, HOUR);
  const shares = await Array.fromAsync(range(2), async () => {
    const due = await plan();
    expect(due.length).toBeGreaterThan(3000);
    await world.runUntil(world.ago(-54 * MINUTE));
    return shareOfBest(due, 1200, () => 1);
  });
  expect(shares[1]).toBeGreaterThan(0.9);
});

test("behind the same limit as 20 requests a minute, so does the first pass", async () => {
  await addFleet(900);
  limitKey(20, MINUTE);
  const due = await plan();
  await world.runUntil(world.ago(-55 * MINUTE));
  expect(await shareOfBest(due, 55 * 20, () => 1)).toBeGreaterThan(0.9);
});
