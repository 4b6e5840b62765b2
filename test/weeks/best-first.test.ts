// When a pass cannot finish, it is the least valuable warms that go unsent.
import sql from "sql-template-tag";
import { expect, test } from "vitest";
import { epochSeconds, floorTo, HOUR, MINUTE, SECOND } from "../../packages/runtime/time.ts";
import { readSettings } from "../../packages/settings/store.ts";
import { adviseOnRequests } from "../../packages/warming/send/rate-limit.ts";
import { asLogRows, fleetRequests } from "../support/habits.ts";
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
  console.log(JSON.stringify({ due: due.length, best: best.length, made: made.length, share }));
  return share;
}

test("with time for a third of what is due, the pass delivers 90% of what the best third would", async () => {
  await addFleet(150);
  world.configure({ ...application.env, WARM_CONCURRENCY: "1" });
  const due = await plan();
  const total = due.reduce((sum, { cost_ms }) => sum + cost_ms, 0);
  const costs = new Map(due.map(({ project_id, query, cost_ms }) => [project_id + query, cost_ms]));
  application.msOf = (project, query) => costs.get(project + JSON.stringify(query));
  // The sender starts so late that two requests at a time get through a third of the work.
  world.time = new Date(Number(floorTo(world.time, HOUR)) + HOUR - total / 3 / 2);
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
    const seconds = Math.ceil((endsAt - Number(world.time)) / SECOND);
    return new Response("", { status: 429, headers: { "retry-after": String(seconds) } });
  };
}

async function shareOfNextPass() {
  const due = await plan();
  expect(due.length).toBeGreaterThan(1100);
  await world.runUntil(world.ago(-54.5 * MINUTE));
  return shareOfBest(due, 440, () => 1);
}
const advice = async () => adviseOnRequests(world.db, await readSettings(world.db), world.time);

test("behind a limit of 440 requests an hour, a pass with the MAX_REQUESTS that is advised delivers nearly the best", async () => {
  await addFleet(330);
  limitKey(440, HOUR);
  expect(await shareOfNextPass()).toBeGreaterThan(0.8);
  await world.set((await advice()).set);
  expect(await shareOfNextPass()).toBeGreaterThan(0.98);
});

test("behind the same limit as 8 requests a minute, no MAX_REQUESTS is advised, since the 429s would use it up", {
  tags: "study",
}, async () => {
  await addFleet(330);
  limitKey(8, MINUTE);
  expect([(await shareOfNextPass()) > 0.8, await advice()]).toEqual([true, undefined]);
});
