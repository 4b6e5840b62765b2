// Skipping a project whose events have not changed, through the real planner, checker and scanner.
import sql from "sql-template-tag";
import { afterAll, beforeEach, expect, test } from "vitest";
import { batchOf, SCAN_SECRET, startAgent } from "../../../test/support/agent.ts";
import { forerunner } from "../../../test/support/cli.ts";
import { START } from "../../../test/support/clock.ts";
import { range, seeded } from "../../../test/support/random.ts";
import { useWorld } from "../../../test/support/use-world.ts";
import { DAY, MINUTE } from "../../runtime/time.ts";
import { readBatchUse } from "../evidence/batches.ts";
import { ownHistory } from "../evidence/history.ts";

const world = await useWorld();
const agent = await startAgent();
afterAll(agent.close);
beforeEach(async () => {
  world.configure({ SCAN_URL: agent.url, SCAN_SECRET });
  agent.requests.length = 0;
  agent.answer = () => Response.json(batchOf("x"));
  await world.enable({ unchanged_refresh_days: 28 });
});

/** `perDay` events on each day from 14 before the start to 35 after it. */
async function add(id: string, names: Record<string, (day: number) => number>) {
  await world.addProjects(id);
  await world.addEvents(
    ...Object.entries(names).map(([name, perDay]) =>
      range(50).flatMap((n) => range(perDay(n - 14)).map(() => [id, Number(START) + (n - 14) * DAY - MINUTE, name])),
    ),
  );
}
const STEADY = { view: () => 20 };
async function week(n: number) {
  world.time = new Date(Number(START) + 7 * n * DAY);
  return (await world.tick(["check", "scan"])).toSorted();
}
const served = async (id: string) => (await world.api("GET", `/projects/${id}/suggestions`)).body;
const askedFor = (id: string) => agent.requests.findLast(({ body }) => body.project_id === id).body;

test("a project that launches an event, loses one or triples is scanned at its next turn, and a noisy one is not", async () => {
  const random = seeded("noise");
  await add("launches", { ...STEADY, signup: (day) => (day > 0 ? 4 : 0) });
  await add("loses", { ...STEADY, checkout: (day) => (day <= 0 ? 4 : 0) });
  await add("triples", { view: (day) => (day > 0 ? 60 : 20) });
  await add("noisy", {
    view: () => 5 + random.int(30),
    burst: (day) => (day === 3 ? 60 : 0),
    ...Object.fromEntries(range(30).map((n) => [`rare ${n}`, () => Number(random.chance(0.1))])),
  });
  await week(0);
  expect(askedFor("loses")).toMatchObject({ changes: null, previous_batch: null });
  expect(await week(1)).toEqual(["launches scan", "loses scan", "noisy unchanged", "triples scan"]);
  expect(["launches", "loses", "triples"].map((id) => askedFor(id).changes)).toEqual([
    [{ change: "new", name: "signup", events_before: 0, events_now: 28 }],
    [{ change: "stopped", name: "checkout", events_before: 56, events_now: 28 }],
    [{ change: "volume", name: null, events_before: 280, events_now: 560 }],
  ]);
  expect(askedFor("loses").previous_batch).toMatchObject({ notes: "studied", items: [{ skill_name: "x" }] });
  expect(world.logs.join()).not.toMatch(/signup|checkout/);

  const explain = async (id: string) => (await forerunner(["explain", id], world.commandEnv())).stdout;
  expect(await Promise.all(["launches", "noisy"].map(explain))).toEqual([
    expect.stringContaining('"signup" is new (0 events then, 28 now)'),
    expect.stringContaining("have not changed since its last scan"),
  ]);
});

test("a large name that falls to a tenth or triples is a change while the total holds, and a small one is not", async () => {
  const after = (before: number, since: number) => (day: number) => (day > 0 ? since : before);
  await add("falls", { view: after(20, 33), checkout: after(15, 2) });
  await add("grows", { view: after(30, 20), error: after(4, 14) });
  await add("small", { view: () => 100, rare: after(2, 8) });
  await week(0);
  expect(await week(2)).toEqual(["falls scan", "grows scan", "small unchanged"]);
  expect(["falls", "grows"].map((id) => askedFor(id).changes)).toEqual([
    [{ change: "shifted", name: "checkout", events_before: 210, events_now: 28 }],
    [{ change: "shifted", name: "error", events_before: 56, events_now: 196 }],
  ]);
});

test("a skip hands its slot on, is an event, and serves the batch as fresh until that is too old", async () => {
  await add("a", STEADY);
  await week(0);
  await add("b", STEADY);
  await world.db.run(sql`update projects set last_requested_at = ${new Date(world.ago(-1000))} where id = 'b'`);
  await world.set({ max_children_per_tick: 1 });
  world.advance(7 * DAY + MINUTE);
  expect(await world.tick(["check", "scan"])).toEqual(["a unchanged", "b scan"]);
  expect(world.published.at(-2).detail).toMatchObject({ team_id: "a", status: "skipped", skip_reason: "unchanged" });
  expect(world.metrics.SkipsUnchanged).toBe(1);
  expect([await served("a"), await world.tick()]).toMatchObject([{ status: "fresh", items: [{ id: "x" }] }, []]);
  expect((await ownHistory(world.db)).scans.length).toBe(2);

  await world.set({ team_blocklist: ["b"] });
  expect(await Array.fromAsync([2.1, 3.2, 4.3], week)).toEqual([["a unchanged"], ["a unchanged"], ["a scan"]]);
  expect((await world.standing("a")).last_check.reason).toBe("batch_too_old");
});

test("after a quiet spell, an unchanged project serves its suggestions again", async () => {
  await add("a", STEADY);
  await week(0);
  await world.set({ min_events_in_window: 1000 });
  expect([await week(1), await served("a")]).toMatchObject([["a low_activity"], { items: [] }]);
  await world.set({ min_events_in_window: 100 });
  expect([await week(2), await served("a")]).toMatchObject([
    ["a unchanged"],
    { status: "fresh", items: [{ id: "x" }] },
  ]);
});

test("nothing holds back one that is allowlisted, marked stale, has failed, or was last scanned by hand", {
  tags: "slow",
}, async () => {
  for (const id of ["listed", "stale", "failed", "manual", "plain"]) await add(id, STEADY);
  await week(0);
  await world.set({ team_allowlist: ["listed"] });
  await world.api("POST", "/projects/stale/suggestions/stale");
  agent.answer = ({ project_id }) => Response.json(project_id === "failed" ? { error: "no" } : batchOf("x"));
  for (const id of ["failed", "manual"]) await world.api("POST", `/projects/${id}/suggestions/refresh`);
  expect((await served("manual")).scanning).toBe(true);
  await world.drain();
  expect((await served("manual")).scanning).toBe(false);
  expect(await week(1)).toEqual(["failed scan", "listed scan", "manual scan", "plain unchanged", "stale scan"]);
  expect(await week(2)).toEqual([
    "failed scan",
    "listed scan",
    "manual unchanged",
    "plain unchanged",
    "stale unchanged",
  ]);
});

test("events with no names are compared by their total", async () => {
  world.configure({ SCAN_URL: agent.url, SCAN_SECRET, EVENTS_NAME_COLUMN: "none" });
  await add("a", STEADY);
  await add("b", { view: (day) => (day > 0 ? 60 : 20) });
  await week(0);
  expect(await week(1)).toEqual(["a unchanged", "b scan"]);
});

test("a failed count is no verdict; and with the setting off, nothing is counted or kept", async () => {
  await add("a", STEADY);
  await week(0);
  world.cut("clickhouse", "most_unlisted");
  expect(await week(1)).toEqual(["a check_failed"]);
  await world.set({ unchanged_refresh_days: 0 });
  expect([await week(2), await world.rows(sql`select from event_counts`)]).toEqual([["a scan"], []]);
});

test("audits cover unchanged projects, and say how often they found something new", async () => {
  await world.set({ audit_share: 1 });
  for (const id of ["a", "b"]) await add(id, STEADY);
  await week(0);
  agent.answer = ({ project_id }) => Response.json(project_id === "a" ? batchOf("x", "y") : batchOf("x"));
  expect([await week(1), askedFor("a").triggered_by]).toEqual([["a scan", "b scan"], "audit"]);
  expect([await readBatchUse(world.db, START), (await ownHistory(world.db)).audits]).toMatchObject([
    { audits: 2, audits_with_news: 1 },
    0,
  ]);
});

test("no name seems new or stopped for crossing a cut; what is stored is bounded, and goes with its project", {
  tags: "slow",
}, async () => {
  await world.addProjects("wide", "huge");
  // 1,500 established names, whose order by size turns round each week, and many that come once, with bytes that are no text.
  await world.clickhouse(`
    INSERT INTO events
    SELECT 'wide', toDateTime(${Number(START) / 1000 - 60} + (day - 13) * 86400), concat('name ', toString(number), repeat('é', 300))
    FROM numbers(1500) ARRAY JOIN range(21) AS day ARRAY JOIN range(2 + ((day > 13) = (number < 750))) AS n
    UNION ALL SELECT 'wide', toDateTime(${Number(START) / 1000 - 60}), concat(toString(number), unhex('00ff')) FROM numbers(20000)
    UNION ALL SELECT 'huge', toDateTime(${Number(START) / 1000 - 60}), toString(number) FROM numbers(1000000)`);
  await week(0);
  expect(await week(1)).toEqual(["huge scan", "wide unchanged"]);
  expect((await world.standing("huge")).last_check.reason).toBe("too_many_events");
  expect(
    await world.rows(sql`select project_id, octet_length(counts::text) < 200000 as is_small from event_counts`),
  ).toEqual([{ project_id: "wide", is_small: true }]);
  await world.api("DELETE", "/projects/wide");
  expect(
    await world.rows(sql`select from event_counts union all select from requests where counts is not null`),
  ).toEqual([]);
});
