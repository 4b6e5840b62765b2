// Refreshes, retries, late results, failures and deletions, mixed by chance, against a day's budget.
import sql from "sql-template-tag";
import { afterAll, expect, test } from "vitest";
import { MINUTE } from "../../packages/runtime/time.ts";
import { batchOf, SCAN_SECRET, type ScanRequest, startAgent } from "../support/agent.ts";
import { range, seeded } from "../support/random.ts";
import { useWorld } from "../support/use-world.ts";

const world = await useWorld({ readsClickHouse: false });
const agent = await startAgent();
afterAll(agent.close);
const [BUDGET, COST] = [4, 0.5];

async function spendADay(seed: number) {
  const random = seeded(`spending ${seed}`);
  const ids = range(30).map((n) => `p${n}`);
  await world.addProjects(...ids);
  await world.enable({
    min_events_in_window: 0,
    min_active_days_in_window: 0,
    daily_budget_usd: BUDGET,
    max_children_per_tick: 3,
  });
  world.configure({ SCAN_URL: agent.url, SCAN_SECRET });

  // The agent's own books: every call costs the same, however it ends.
  let spent = 0;
  const late: ScanRequest[] = [];
  const outcome = () => ({
    ...random.pick([batchOf("x"), { error: "the model refused" }, { items: "none" }]),
    cost_usd: COST,
  });
  agent.answer = (scan) => {
    spent += COST;
    const fate = random.pick([200, 202, 202, 202, 400, 500]);
    if (fate === 202) late.push(scan);
    return fate === 202 ? new Response(null, { status: 202 }) : Response.json(outcome(), { status: fate });
  };
  const refresh = () => world.api("POST", `/projects/${random.pick(ids)}/suggestions/refresh`);
  const report = ({ scan_id, result_token }: ScanRequest) =>
    world.api("POST", `/scans/${scan_id}/result`, outcome(), result_token);

  const STEPS = [
    () => Promise.all(range(5).map(refresh)),
    () => world.tick(),
    () => world.drain(["scan"], 3),
    // Past a scan's deadline.
    () => world.advance(15 * MINUTE),
    () => late.length && report(late.splice(random.int(late.length), 1)[0]),
    () => late.length && world.api("DELETE", `/projects/${random.pick(late).project_id}`),
  ];
  for (const _ of range(22)) await random.pick(STEPS)();
  // The rest of the day uses up the budget.
  for (let round = 0; round < 12 && spent < BUDGET; round++) {
    for (const step of [0, 2, 1, 2]) await STEPS[step]();
    for (const scan of late.splice(0)) await report(scan);
  }
  for (const scan of late) await report(scan);

  const [{ cost_usd }] = await world.rows(sql`select sum(cost_usd) as cost_usd from signals_scout_suggestion_runs`);
  expect(spent).toBeGreaterThanOrEqual(BUDGET);
  expect(spent).toBeLessThanOrEqual(BUDGET + COST);
  expect(cost_usd).toBe(spent);
}

const PROMISE = "what the agent spends in a day stays within the budget and one scan: seed %i";
test.each([0])(PROMISE, spendADay);
test.each([1, 2])(PROMISE, { tags: "race" }, spendADay);
test.each(range(20).slice(3))(PROMISE, { tags: "study" }, spendADay);
