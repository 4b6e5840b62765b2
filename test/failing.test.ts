// `status`, `savings` and the report all open with what is failing on a stage, and then with its real passes.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import sql from "sql-template-tag";
import { expect, test } from "vitest";
import { checkScanner } from "../packages/doctor/scans.ts";
import { forerunner } from "./support/cli.ts";
import { scratchDir } from "./support/scratch.ts";
import { useWorld } from "./support/use-world.ts";

const world = await useWorld();
const run = (...args: string[]) => forerunner(args, world.commandEnv());

async function addPass({ warmed = 0, problem = null }) {
  await world.set({ WEB_ANALYTICS_WARMING_ENABLED: true });
  await world.db.run(sql`
    insert into warm_passes (id, started_at, ends_at, closed, shapes, warmed, requests, problem, spent_ms)
    values ('pass', ${world.time}, ${world.time}, true, 120, ${warmed}, 120, ${problem}, 60000)`);
}

async function addScans(...errors: (string | null)[]) {
  for (const error of errors)
    await world.db.run(sql`
      insert into runs (id, project_id, requested_at, finished_at, status, triggered_by, error)
      values (gen_random_uuid(), 'a', ${world.time}, ${world.time}, ${error ? "failed" : "completed"}, 'schedule', ${error})`);
}

test("a pass in which every warm failed comes first with its cause, and did not run out of time", async () => {
  await addPass({ problem: "HTTP 401" });
  const first = /^What is failing\n-+\n\nWarms: The pass of .* failed.*"HTTP 401", so WARM_TOKEN is probably wrong/;
  expect((await run("status")).stdout).toMatch(first);
  expect((await run("status", "--json")).json().failing).toEqual([
    { problem: expect.stringContaining("HTTP 401"), fix: expect.stringContaining("warm --wait") },
  ]);

  const { stdout } = await run("savings");
  expect(stdout).toMatch(first);
  expect(stdout).toContain("Warms: 0 succeeded in the last 30 days, and 120 failed");
  expect(stdout).not.toContain("unsent");
});

test("a pass that could not choose its warms is failing, with the cause", async () => {
  await world.set({ WEB_ANALYTICS_WARMING_ENABLED: true });
  await world.db.run(sql`
    insert into warm_passes (id, started_at, ends_at, stopped) values ('pass', ${world.time}, ${world.time}, 'ClickHouse: no answer')`);
  expect((await run("status", "--json")).json().failing).toMatchObject([
    { problem: expect.stringContaining("could not choose its warms. ClickHouse: no answer") },
  ]);
});

test("real passes come before any estimate, and say when what they spared will be counted", async () => {
  await addPass({ warmed: 120 });
  await world.addLog(world.runs(7, { kind: "WebQ" }, 2));
  const out = join(scratchDir(), "report.html");
  await run("report", "--out", out);
  expect(readFileSync(out, "utf8")).toMatch(
    /No warm or scan is failing.*What was measured.*120<\/b> succeeded.*What is estimated.*once its results have expired.*--no-schedule/s,
  );
});

test("scans are failing once the last five have, and no longer after one that works", async () => {
  await world.addProjects("a");
  await world.enable();
  await addScans(null, ...Array(4).fill("The agent: HTTP 500"));
  expect(await checkScanner(world.host)).toMatchObject({ status: "ok" });

  await addScans("The agent: HTTP 502");
  expect(await checkScanner(world.host)).toMatchObject({ status: "fail" });
  expect((await run("status")).stdout).toMatch(/^What is failing\n-+\n\nScans: The last 5 scans all failed.*HTTP 502/);

  await addScans(null);
  expect((await run("status", "--json")).json().failing).toEqual([]);
});

test("a spent budget is given as an amount", async () => {
  await world.enable({ daily_budget_usd: 2.5 });
  await world.db.run(sql`insert into scan_costs values (gen_random_uuid(), ${world.time}, 3)`);
  expect((await run("status")).stdout).toContain("used up the budget of $2.50 a day");
});

test("an agent that cannot be called for want of its secret is failing, and the rest is still shown", async () => {
  const { stdout } = await forerunner(["status"], { ...world.commandEnv(), SCAN_URL: "http://127.0.0.1:2/scan" });
  expect(stdout).toMatch(/^What is failing\n-+\n\nScans: SCAN_SECRET: is not set.*What was measured/s);
});
