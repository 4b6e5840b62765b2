// The bill that `savings` gives beforehand, against the scans that the real planner and checker then make.
import sql from "sql-template-tag";
import { afterAll, expect, test } from "vitest";
import { DAY, HOUR, MINUTE } from "../../packages/runtime/time.ts";
import { readSettings } from "../../packages/settings/store.ts";
import { countEvents } from "../../packages/suggestions/evidence/fleet.ts";
import { measureScanSavings } from "../../packages/suggestions/evidence/savings.ts";
import { connectEventsTable } from "../../packages/suggestions/projects/events-table.ts";
import { SCAN_SECRET, startAgent } from "../support/agent.ts";
import { range, seeded } from "../support/random.ts";
import { useWorld } from "../support/use-world.ts";

const world = await useWorld();
const agent = await startAgent();
afterAll(agent.close);

const IDS = range(45).map((n) => `p${n}`);
const [PAST_DAYS, COMING_DAYS] = [100, 85];

/** A tenth are quiet. A third change: on average every ten days they launch an event, which lasts five weeks. */
async function addFleet() {
  const random = seeded("bill");
  const eventsOf = (id: string, name: string, from: number, days: number, perDay: number) =>
    range(days).flatMap((day) => range(perDay).map(() => [id, world.ago((PAST_DAYS - from - day) * DAY + HOUR), name]));
  await world.addProjects(...IDS);
  const ofProjects = IDS.flatMap((id, n) => {
    const launches = range(PAST_DAYS + COMING_DAYS + 35).filter(() => n % 3 === 0 && random.chance(0.1));
    return [
      eventsOf(id, "view", 0, PAST_DAYS + COMING_DAYS, n % 10 === 1 ? 1 : 20),
      ...(n % 10 === 1 ? [] : launches.map((day) => eventsOf(id, `feature ${day}`, day - 35, 35, 3))),
    ];
  });
  await world.addEvents(...ofProjects);
}

async function billFor(changes: object) {
  const [table, before] = [connectEventsTable(world.host.env), await readSettings(world.db)];
  const events = await countEvents(table, [before.activity_window_days], world.time);
  const question = { now: world.time, before, costUsd: 0.4, events };
  return (await measureScanSavings(world.db, table, { ...before, ...changes }, question)).bill;
}

const expectWithinATenth = (found: number, wanted: number) => expect(Math.abs(found / wanted - 1)).toBeLessThan(0.1);

async function expectBill(changes: object, settling: number, weeks: number, mostLeft: number) {
  await addFleet();
  await world.enable({ max_children_per_tick: 100 });
  world.configure({ SCAN_URL: agent.url, SCAN_SECRET });
  const watched = IDS.filter((_, n) => n % 2);
  const view = (ago = 0) =>
    world.addProjects(...watched.map((id) => ({ id, last_seen_at: new Date(world.ago(ago)).toISOString() })));
  await view(60 * DAY);
  await view();
  const { before, after } = await billFor(changes);
  expect([after.scans <= mostLeft * before.scans, after.usd]).toEqual([true, expect.closeTo(0.4 * after.scans)]);

  await world.set(changes);
  for (const week of range(settling + weeks)) {
    if (week === settling) agent.requests.length = 0;
    await view();
    await world.tick(["check", "scan"]);
    world.advance(7 * DAY);
  }
  expectWithinATenth((agent.requests.length * 30) / (7 * weeks), after.scans);
}

const PROMISE = "with %j in force for %i weeks, the scans of the next %i are within a tenth of the bill";
test.each([[{}, 0, 2, 1]])(PROMISE, expectBill);
test.each([
  [{ unseen_after_days: 14 }, 2, 2, 0.55],
  [{ unchanged_refresh_days: 28 }, 4, 8, 0.55],
])(PROMISE, { tags: "study" }, expectBill);

test("with a cap that binds, the scans of half a day are within a tenth of the bill", async () => {
  await world.db.run(sql`insert into projects (id, ai_approved) select n, true from generate_series(1, 200) n`);
  await world.addEvents(...range(200).map((n) => (n % 5 ? world.activity(String(n + 1), 200, 10) : [])));
  await world.enable({ max_children_per_tick: 1, refresh_days: 1 });
  world.configure({ SCAN_URL: agent.url, SCAN_SECRET });
  agent.requests.length = 0;
  const { after } = await billFor({});
  for (const _ of range(24)) {
    world.advance(30 * MINUTE);
    await world.tick(["check", "scan"]);
  }
  expect(after.limited_by).toBe("max_children_per_tick");
  expectWithinATenth(agent.requests.length * 60, after.scans);
});

test("the bill follows refresh_days, the tier and the budget, and takes reported costs", async () => {
  await addFleet();
  await world.enable();
  const scansWith = async (changes: object) => (await billFor(changes)).after.scans;
  expect(
    await Array.fromAsync([{}, { refresh_days: 14 }, { eligibility_tier: 3 }, { daily_budget_usd: 0.8 }], scansWith),
  ).toEqual([171, 86, 0, 60]);
  await world.db.run(sql`insert into scan_costs values (gen_random_uuid(), ${world.time}, 2)`);
  expect((await billFor({})).before).toMatchObject({ scans: 171, usd: 342 });
});
