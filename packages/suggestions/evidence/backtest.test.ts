import sql from "sql-template-tag";
import { expect, test } from "vitest";
import { batchOf, SCAN_SECRET, startAgent } from "../../../test/support/agent.ts";
import { range, seeded } from "../../../test/support/random.ts";
import { useWorld } from "../../../test/support/use-world.ts";
import { stableFraction } from "../../runtime/hash.ts";
import { DAY } from "../../runtime/time.ts";
import { connectEventsTable } from "../projects/events-table.ts";
import { backtest, DEFAULT_RULES } from "./backtest.ts";
import { importedHistory, ownHistory } from "./history.ts";

const world = await useWorld();
const GATE = { min_events: 100, min_active_days: 3 };
const ownBacktest = async () => backtest(connectEventsTable(world.host.env), await ownHistory(world.db), [GATE], 14);

test.each(range(3))("it equals a plain count on a fleet with children and scattered scans (seed %i)", async (seed) => {
  const random = seeded(seed);
  const fleet = range(80).map((n) => {
    const ids = [`it's ${n}`, ...range(random.int(3)).map((child) => `${n}\\${child}`)];
    const scans = range(1 + random.int(3)).map(() => ({
      project_id: random.pick(ids),
      scanned_at: new Date(world.ago(random.int(20 * DAY))),
      items: random.int(3),
      scouts_created: random.int(3),
    }));
    const [start, span] = [random.int(20 * DAY), 1 + random.int(20 * DAY)];
    const edges = scans.flatMap(({ scanned_at }) =>
      [-1, 0, 14 * DAY, 14 * DAY + 1].map((age) => Number(scanned_at) - age),
    );
    const times = [
      ...range(Math.floor(3000 ** random.next())).map(() => world.ago(start + random.int(span))),
      ...edges.filter(() => random.chance(0.2)),
    ];
    return { ids, scans, times };
  });
  await world.addProjects(...fleet.flatMap(({ ids }) => ids.map((id) => ({ id, parent_id: ids[0] }))));
  await world.addEvents(...fleet.map(({ ids, times }) => times.map((time) => [random.pick(ids), time, ""])));

  await world.addEvents([0, 40].map((days) => ["never scanned", world.ago(days * DAY), ""]));

  const latest = fleet.map(({ scans, times }) => {
    const [scan] = scans.toSorted((a, b) => Number(b.scanned_at) - Number(a.scanned_at));
    const inside = times.filter(
      (time) => time <= Number(scan.scanned_at) && time >= Number(scan.scanned_at) - 14 * DAY,
    );
    return { ...scan, events: inside.length, days: new Set(inside.map((time) => Math.floor(time / DAY))).size };
  });
  const history = await importedHistory(world.db, ReadableStream.from(fleet.flatMap(({ scans }) => scans)));
  const { rules } = await backtest(connectEventsTable(world.host.env), history, DEFAULT_RULES, 14);
  expect(rules).toMatchObject(
    DEFAULT_RULES.map((rule) => {
      const skipped = latest.filter(({ events, days }) => events < rule.min_events || days < rule.min_active_days);
      const share = (amount) =>
        skipped.reduce((sum, scan) => sum + amount(scan), 0) / latest.reduce((sum, scan) => sum + amount(scan), 0);
      return {
        ...rule,
        scans_skipped: share(() => 1),
        empty_removed: share((scan) => Number(scan.items === 0)),
        productive_lost: share((scan) => Number(scan.items > 0)),
        scouts_lost: share((scan) => scan.scouts_created),
      };
    }),
  );
  expect(world.reads("INNER JOIN")).toHaveLength(1);
});

test.each([
  ["Int64", "7"],
  ["Nullable(UUID)", "61F0C404-5CB3-11E7-907B-A6006AD3DBA0"],
  ["LowCardinality(String)", "x"],
])("it reads a %s project column", async (type, id) => {
  await world.clickhouse(`CREATE TABLE typed (team_id ${type}, timestamp DateTime) ENGINE = Memory`);
  await world.clickhouse(
    `INSERT INTO typed SELECT '${id}', toDateTime('2026-03-15', 'UTC') - number * 3600 FROM numbers(200)`,
  );
  const scans = [id, "stranger"].map((member) => ({
    family: [member],
    at: world.time,
    items: 1,
    scouts: 0,
    weight: 1,
  }));
  const result = await backtest(
    connectEventsTable({ ...world.host.env, EVENTS_TABLE: "typed" }),
    { scans, audits: 0, unseen: 0 },
    [GATE],
    14,
  );
  expect(result.rules[0]?.scans_skipped).toBe(0.5);
});

test("with no history there are no scores", async () => {
  expect(await ownBacktest()).toMatchObject({ scans: 0, rules: [] });
});

test("an accept counts for the scan that offered it, and manual scans are left out", async () => {
  await world.addProjects("quiet", "manual");
  await world.addEvents(world.activity("quiet", 30, 2, "error"));
  await world.enable({ eligibility_tier: 0, team_allowlist: ["quiet"] });
  await world.tick(["check", "scan"]);
  for (const action of ["accept", "accept"])
    await world.api("POST", `/projects/quiet/suggestions/error-spikes/${action}`);
  await world.api("POST", "/projects/manual/suggestions/refresh");
  await world.drain();
  expect(await ownBacktest()).toMatchObject({ scans: 1, scouts_created: 1, rules: [{ scouts_lost: 1 }] });
});

/** Half of the fleet is quiet, and 60% of those are audited. Gives the quiet half's true share of the productive scans, or of the rest. */
async function auditFleet(projects: number) {
  const fleet = range(projects).map((n) => {
    const quiet = n % 2 === 0;
    return { id: `p${n}`, quiet, productive: stableFraction(`truth ${n}`) < (quiet ? 0.25 : 0.9) };
  });
  const share = (productive: boolean) =>
    fleet.filter((p) => p.quiet && p.productive === productive).length /
    fleet.filter((p) => p.productive === productive).length;
  const agent = await startAgent();
  agent.answer = ({ project_id }) =>
    Response.json(fleet.find(({ id }) => id === project_id)?.productive ? batchOf("found") : batchOf());
  world.configure({ SCAN_URL: agent.url, SCAN_SECRET });
  await world.addProjects(...fleet.map(({ id }) => id));
  await world.addActive(...fleet.filter(({ quiet }) => !quiet).map(({ id }) => id));
  await world.enable({ max_children_per_tick: 200, audit_share: 0.6 });
  await world.tick(["check", "scan"], 4);
  await agent.close();
  return share;
}

test("audits stand for all the projects that the gate hides, and without them it says what it cannot see", {
  tags: "slow",
}, async () => {
  await auditFleet(20);
  expect((await ownBacktest()).rules[0].scans_skipped).toBeCloseTo(0.5);

  await world.db.run(sql`update runs set status = 'skipped', triggered_by = 'schedule' where triggered_by = 'audit'`);
  expect(await ownBacktest()).toMatchObject({ unseen: 10, audits: 0, rules: [{ scans_skipped: 0 }] });
});

test("audits recover what the gate removes and loses, to a few points", { tags: "study" }, async () => {
  const share = await auditFleet(200);
  const [estimate] = (await ownBacktest()).rules;
  expect(Math.abs(estimate.empty_removed - share(false))).toBeLessThan(0.05);
  expect(Math.abs(estimate.productive_lost - share(true))).toBeLessThan(0.07);
});

test("scans that the events do not reach are left out and counted, and a project with no events is not one", async () => {
  await world.addEvents(world.activity("busy", 300, 30));
  const at = (days: number) => new Date(world.ago(days * DAY));
  const scans = [
    ["busy", 0],
    ["dead", 0],
    ["busy", 25],
    ["busy", -10],
  ].map(([id, days]) => ({ family: [id], at: at(days), items: 0, scouts: 0, weight: 1 }));
  const result = await backtest(connectEventsTable(world.host.env), { scans, audits: 0, unseen: 0 }, [], 14);
  expect(result).toMatchObject({ scans: 2, uncovered: 2, without_events: 1 });
});

test("a window is covered by the first event of all, whichever project sent it, and not if it starts a day before that", async () => {
  await world.addEvents([["other", world.ago(20 * DAY), "view"]], world.activity("late", 300, 3));
  const scans = [0, 1, 7].map((days) => ({
    family: ["late"],
    at: new Date(world.ago(days * DAY)),
    items: 1,
    scouts: 0,
    weight: 1,
  }));
  const result = await backtest(connectEventsTable(world.host.env), { scans, audits: 0, unseen: 0 }, [], 14);
  expect(result).toMatchObject({ scans: 2, uncovered: 1, is_partial: false });
});
