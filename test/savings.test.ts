// `savings`, and the other commands that show the forecast, against a running stage.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import sql from "sql-template-tag";
import { afterAll, beforeEach, expect, test } from "vitest";
import { DAY, epochSeconds, HOUR, MINUTE } from "../packages/runtime/time.ts";
import { HOURLY, startApplication } from "./support/application.ts";
import { forerunner } from "./support/cli.ts";
import { asLogRows, fleetRequests } from "./support/habits.ts";
import { range } from "./support/random.ts";
import { scratchDir } from "./support/scratch.ts";
import { useWorld } from "./support/use-world.ts";

const world = await useWorld();
const application = await startApplication(world);
afterAll(application.close);
beforeEach(() => world.advance(20 * MINUTE));
const run = (args: string) => forerunner(args.split(" "), { ...world.commandEnv(), ...application.env });
/** Most of a replay's work is to learn the forecast, which happens with each selection. */
const SELECT_DAILY = "--set WEB_ANALYTICS_WARMING_SELECTION_TTL_SECONDS=86400";
const fleet = (days: number) => fleetRequests("savings", 8, epochSeconds(world.time) - days * 86_400, days);

test("scans are judged as a tick would judge them, in one read, and --set says who would change sides", async () => {
  await world.addProjects(
    "busy",
    "few",
    "brief",
    "listed",
    "parent",
    { id: "child", parent_id: "parent" },
    { id: "unapproved", ai_approved: false },
  );
  await world.addEvents(
    world.activity("busy", 500, 9),
    world.activity("few", 60, 9),
    world.activity("brief", 500, 2),
    world.activity("parent", 50, 2),
    world.activity("child", 50, 3),
  );
  await world.enable({ team_allowlist: ["listed"] });
  const { scans, warming, notes } = (await run("savings --json --scan-cost 0.5")).json();
  expect([scans, warming, notes]).toMatchObject([
    { projects: 5, skipped: 2, scans_avoided_a_month: 9, usd_saved_a_month: 4.5, changed: null },
    null,
    [expect.stringContaining("no request that counts")],
  ]);
  expect(world.reads("groupUniqArrayIf")).toHaveLength(1);
  expect(
    (
      await run(
        "savings --json --set min_events_in_window=50 --set activity_window_days=30 --set min_active_days_in_window=4",
      )
    ).json().scans.changed,
  ).toEqual({
    newly_skipped: ["parent"],
    newly_scanned: ["few"],
  });
  expect((await world.tick()).filter((decision) => decision.endsWith("low_activity"))).toHaveLength(2);
});

test("each setting for scanning less is priced, or says why it cannot be", async () => {
  await world.addActive("a");
  await world.enable();
  const offers = async (env = {}) =>
    (await forerunner(["savings", "--json"], { ...world.commandEnv(), ...env })).json().scans.offers;
  expect(await offers({ EVENTS_NAME_COLUMN: "none" })).toMatchObject([
    {
      setting: "unchanged_refresh_days",
      bill: { scans: 1 },
      caveat: expect.stringContaining("the most that could be saved"),
    },
    {
      setting: "unseen_after_days",
      bill: null,
      caveat: expect.stringContaining("has not reported that anyone opened"),
    },
  ]);
  world.cut("clickhouse", "most_unlisted");
  expect((await offers())[0]).toMatchObject({ bill: null, caveat: expect.stringContaining("could not be read") });
});

test("what skipping saves is what the bill would grow by without it, also under unchanged_refresh_days", {
  tags: "slow",
}, async () => {
  const ids = range(20).map((n) => `p${n}`);
  await world.addProjects(...ids);
  await world.addEvents(...ids.map((id, n) => world.activity(id, n < 5 ? 500 : 20, 9)));
  await world.enable({ unchanged_refresh_days: 28 });
  const { scans } = (await run("savings --json --set min_events_in_window=0")).json();
  const { scans_avoided_a_month } = (await run("savings --json")).json().scans;
  expect(scans_avoided_a_month).toBeGreaterThan(10);
  expect(Math.abs(scans.bill.after.scans - scans.bill.before.scans - scans_avoided_a_month)).toBeLessThanOrEqual(1);
});

test("--warms writes what was scored, so that a plain count gives the same figures; and nothing is changed", {
  tags: "slow",
}, async () => {
  const requests = fleet(20).map((request) => ({ ...request, ms: 1000 }));
  await world.addLog(asLogRows(requests));
  const file = join(scratchDir(), "warms.jsonl");
  const { warming } = (
    await run(
      `savings --json --hits seen --warms ${file} ${SELECT_DAILY} --set MIN_CHANCE=0.03 --set WEB_ANALYTICS_WARMING_FRESH_SECONDS=3600`,
    )
  ).json();
  expect(warming.policies.map(({ min_chance, in_force }) => (in_force ? [min_chance] : min_chance))).toEqual([
    null,
    0,
    0.02,
    [0.03],
    0.05,
    0.1,
    0.2,
  ]);

  const warms = readFileSync(file, "utf8")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  const missesWith = (some: typeof warms) => {
    const expiry = new Map<string, number>();
    return [
      ...some.map(({ time, project_id, query }) => ({
        time: Date.parse(time) / 1000,
        project: project_id,
        query,
        warm: true,
      })),
      ...requests,
    ]
      .sort((a, b) => a.time - b.time)
      .filter(({ time, project, query, warm }) => {
        const key = project + JSON.stringify(query);
        const missed = (expiry.get(key) ?? 0) <= time;
        if (warm || missed) expiry.set(key, time + 3600);
        return missed && !warm && time * 1000 >= Date.parse(warming.from);
      }).length;
  };
  const { waiting_saved, cost } = warming.policies.find(({ in_force }) => in_force);
  expect(waiting_saved).toBeCloseTo(1 - missesWith(warms) / missesWith([]), 9);
  expect([cost, waiting_saved > 0.1]).toEqual([warms.length / missesWith([]), true]);
  expect([
    await world.rows(sql`select from settings union all select from warm_passes`),
    await world.redis.command("KEYS", "*"),
  ]).toEqual([[], []]);
});

test("a short log with no durations says what it lacks", async () => {
  await world.addLog(asLogRows(fleet(6).map((request) => ({ ...request, ms: 0 }))));
  const { status, stdout } = await run(`savings --hits seen ${SELECT_DAILY}`);
  expect([status, stdout]).toEqual([
    0,
    expect.stringMatching(
      /to last 6 hours, as the profile says. The log cannot tell[\s\S]*no query_duration_ms[\s\S]*second half is scored[\s\S]*no recent event/,
    ),
  ]);
});

test("queries that are too fast to warm are not called too rare", async () => {
  await world.addLog(asLogRows(fleet(6).map((request) => ({ ...request, ms: 20 }))));
  const { warming, funnel } = (await run(`savings --json ${SELECT_DAILY}`)).json();
  expect([warming.policies.some(({ warms }) => warms), funnel]).toEqual([false, null]);
});

test("a log that cannot be read is a failure, not a saving of nothing", async () => {
  await world.addActive("a");
  await world.enable();
  world.cut("clickhouse", "log_comment");
  const result = await run("savings --json");
  expect([result.status, result.json()]).toMatchObject([
    1,
    { scans: { projects: 1 }, warming: null, notes: [expect.stringContaining("The query log could not be read")] },
  ]);
});

test.each([
  ["--days 121", "--days must be a whole number from 1 to 120"],
  ["--scan-cost $1", "--scan-cost must be an amount"],
  ["--hits maybe", "seen, unseen"],
  ["--warms nowhere/warms.jsonl", "--warms: ENOENT"],
  ["--query-log README.md --warms ./README.md", "one of the files to read"],
])("savings %s is refused", async (args, message) => {
  expect(await run(`savings ${args}`)).toMatchObject({ status: 2, stderr: expect.stringContaining(message) });
});

test("a dry run lists what `warm --due` then warms, and explain says why the rest is not due, and when it will be", async () => {
  const daily = (project: string, inMinutes: number, ms: number) =>
    range(14).map((day) =>
      world.runs(project, { kind: "WebQ" }, 1, { at: world.ago((day + 1) * DAY - inMinutes * MINUTE), ms }),
    );
  await world.addLog(...daily("soon", 30, 4000), ...daily("later", 9 * 60, 4000), ...daily("fast", 30, 20));
  await world.set({ ...HOURLY, WEB_ANALYTICS_WARMING_MIN_CHANCE: 0.05 });
  world.configure(application.env);
  application.reset();
  const { warms } = (await run("warm --due --dry-run --json")).json();
  expect([warms, warms[0].chance > 0.5, await world.held("warm")]).toMatchObject([
    [{ project_id: "soon", cost_ms: 4000, query: { kind: "WebQ" } }],
    true,
    0,
  ]);
  await run("warm --due");
  world.advance(MINUTE);
  await world.drain(["warm"]);
  expect(application.requests.map(({ project }) => project)).toEqual(["soon"]);

  const variantOf = async (id: string) => (await run(`explain ${id} --json`)).json().warming.shapes[0].variants[0];
  expect(await variantOf("fast")).toMatchObject({ due: false, reason: "too_fast", next_due_at: null });
  const later = await variantOf("later");
  expect([later.reason, Math.abs(Date.parse(later.next_due_at) - world.ago(-8.5 * HOUR)) < 1.5 * HOUR]).toEqual([
    "unlikely",
    true,
  ]);
});
