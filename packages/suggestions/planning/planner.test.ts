import sql from "sql-template-tag";
import { describe, expect, test } from "vitest";
import { range, seeded } from "../../../test/support/random.ts";
import { useWorld } from "../../../test/support/use-world.ts";
import { DAY, HOUR, MINUTE } from "../../runtime/time.ts";
import { readSettings } from "../../settings/store.ts";
import { connectEventsTable } from "../projects/events-table.ts";
import { previewTick } from "./preview.ts";

const world = await useWorld();
const UNREAD = { min_events_in_window: 0, min_active_days_in_window: 0 };
const daysAgo = (days: number) => new Date(world.ago(days * DAY)).toISOString();
const planned = async () => (await world.tick()).map((line) => line.split(" ")[0]);

test("a fresh stage does nothing", async () => {
  await world.addActive("a");
  expect(await world.tick()).toEqual([]);
  expect(world.reads()).toEqual([]);
});

describe("who is planned", () => {
  const fleet = () =>
    world.addProjects(
      { id: "rest" },
      { id: "login", last_member_login_at: daysAgo(29) },
      { id: "set-up", set_up: true, last_engaged_at: daysAgo(31) },
      { id: "through-child", ingested_event: false },
      { id: "child", parent_id: "through-child", set_up: true, last_engaged_at: daysAgo(2) },
      { id: "engaged", set_up: true, last_engaged_at: daysAgo(1) },
      { id: "allowed", ingested_event: false },
      { id: "allowed-child", parent_id: "allowed", ingested_event: false },
      { id: "unapproved", ai_approved: false },
      { id: "silent", ingested_event: false },
      { id: "blocked" },
      { id: "blocked-child", parent_id: "blocked" },
    );
  const ORDER = ["allowed", "engaged", "through-child", "set-up", "login", "rest"];

  test.each([
    [0, 1],
    [1, 3],
    [2, 4],
    [3, 5],
    [4, 6],
  ])("tiers up to %i are open, in order", async (eligibility_tier, count) => {
    await fleet();
    await world.enable({
      ...UNREAD,
      eligibility_tier,
      team_allowlist: ["allowed-child", "unapproved", "blocked"],
      team_blocklist: ["blocked-child"],
    });
    expect(await planned()).toEqual(ORDER.slice(0, count));
  });

  test("within a tier: never requested, then most overdue, then most recently engaged, then id", async () => {
    await world.addProjects("generated-old", "generated-new", "asked", "b", "a", {
      id: "z",
      last_engaged_at: daysAgo(3),
    });
    await world.db.run(sql`update projects set generated_at = ${daysAgo(9)}, status = 'fresh',
      last_requested_at = case id when 'generated-old' then ${daysAgo(20)}::timestamptz else ${daysAgo(8)} end where id like 'gen%'`);
    await world.db.run(
      sql`update projects set last_requested_at = ${daysAgo(10)}, status = 'low_activity' where id = 'asked'`,
    );
    await world.enable(UNREAD);
    expect(await planned()).toEqual(["z", "a", "b", "generated-old", "asked", "generated-new"]);
  });

  test("a project whose checks keep failing goes behind those that have waited longer", async () => {
    await world.addProjects("failed-thrice", "failed-twice", "overdue");
    await world.db.run(sql`update projects set held_until = ${daysAgo(1)},
      check_failures = case id when 'failed-thrice' then 3 else 2 end where id like 'failed%'`);
    await world.db.run(sql`update projects set last_requested_at = ${daysAgo(9)} where id = 'overdue'`);
    await world.enable(UNREAD);
    expect(await planned()).toEqual(["failed-twice", "overdue", "failed-thrice"]);
  });
});

test.each([
  ["fresh", 0, {}, 7],
  ["stale", 0, {}, 1],
  ["failed", 2, {}, 1],
  ["failed", 3, {}, 14],
  ["failed", 4, {}, 28],
  ["failed", 6, {}, 112],
  ["failed", 60, {}, 112],
  ["failed", 3, { failure_cooldown_hours: 480 }, 20],
  ["low_activity", 5, {}, 7],
])("%s with %i failures and %j is due after %i days", async (status, failures, settings, days) => {
  await world.addProjects("a");
  await world.enable({ ...UNREAD, ...settings });
  await world.db.run(
    sql`update projects set status = ${status}, scan_failures = ${failures}, last_requested_at = ${world.time}, last_attempt_at = ${world.time}`,
  );
  world.advance(days * DAY - 30 * MINUTE);
  expect(await planned()).toEqual([]);
  expect(await planned()).toEqual(["a"]);
});

test("the same event twice at once and once more later forwards the cap in all", { tags: "race" }, async () => {
  await world.addProjects(...range(30).map(String));
  await world.enable(UNREAD);
  const event = { time: "2026-03-16T12:00:07Z", "detail-type": "Scheduled Event" };
  await Promise.all([world.invoke("planner", event), world.invoke("planner", event)]);
  await world.drain(["check", "scan"], 5);
  world.advance(2 * HOUR);
  await world.invoke("planner", { time: "2026-03-16T12:29:59Z" });
  await world.drain();
  expect(await world.rows(sql`select from runs`)).toHaveLength(10);
});

test("a bare event means now, and a malformed one names its field", async () => {
  await world.addProjects("a");
  await world.enable(UNREAD);
  await expect(world.invoke("planner", { time: "noon" })).rejects.toThrow(/time/);
  await world.invoke("planner", {});
  expect(await world.held("check")).toBe(1);
});

test.each(range(2))(
  "racing checkers and overlapping ticks equal a walk down the list (seed %i)",
  { tags: "race" },
  async (seed) => {
    const random = seeded(seed);
    const ids = range(40).map((n) => `p${String(n).padStart(2, "0")}`);
    const active = ids.filter(() => random.chance(0.4));
    await world.addProjects(...ids);
    await world.addActive(...active);
    const cap = 3 + random.int(6);
    await world.enable({ max_children_per_tick: cap, overselect_factor: 3 });
    const walked = [];
    for (const id of ids.slice(0, cap * 3)) {
      if (walked.filter((line) => line.endsWith(" scan")).length < cap)
        walked.push(`${id} ${active.includes(id) ? "scan" : "low_activity"}`);
    }

    const preview = await previewTick(
      world.db,
      connectEventsTable(world.host.env),
      await readSettings(world.db),
      world.time,
    );
    expect(preview.map(({ id, decision }) => `${id} ${decision}`)).toEqual(walked);
    expect(await world.rows(sql`select from requests`)).toEqual([]);

    await Promise.all([world.fire("planner"), world.fire("planner")]);
    for (const { body } of await world.stack.queues.held("check"))
      await world.stack.queues.call("SendMessage", "check", { MessageBody: body });
    await world.drain(["check"], 10);
    expect((await world.decisions()).map(({ id, decision }) => `${id} ${decision}`)).toEqual(walked);
    expect(await world.rows(sql`select from projects where last_requested_at is not null`)).toHaveLength(walked.length);
  },
);

test("two ticks at once never open one project twice", { tags: "race" }, async () => {
  await world.addProjects(...range(15).map(String));
  await world.enable(UNREAD);
  await Promise.all(["12:00", "12:30"].map((time) => world.invoke("planner", { time: `2026-03-16T${time}:00Z` })));
  await world.drain(["check", "scan"], 10);
  expect(
    await world.rows(sql`select count(*)::int as runs, count(distinct project_id)::int as projects from runs`),
  ).toEqual([{ runs: 15, projects: 15 }]);
});

test("the reserve ends when the next scheduled tick starts", async () => {
  await world.addProjects("a", "b");
  await world.enable({ max_children_per_tick: 1 });
  await world.fire("planner");
  await world.set({ max_children_per_tick: 0 });
  await world.tick();
  expect((await world.standing("a")).status).toBe("low_activity");
  expect((await world.standing("b")).last_check).toBeNull();
});

describe("the sweep", () => {
  test("resends what is owed only when on, and publishes events even when off", async () => {
    await world.addProjects("quiet");
    await world.enable();
    world.cut("sqs");
    await expect(world.fire("planner")).rejects.toThrow(/SQS/);
    world.cut("eventbridge");
    await world.set({ enabled: false });
    await world.tick();
    expect((await world.standing("quiet")).waiting).toBe("checking");
    await world.set({ enabled: true });
    await world.invoke("planner", { time: "2026-03-16T12:00:00Z" });
    await world.drain();
    expect(world.published).toEqual([]);

    world.fault = undefined;
    await world.set({ enabled: false });
    await world.tick();
    expect(world.published.map((event) => event.detail.team_id)).toEqual(["quiet"]);
  });

  test("closes a check whose message was lost, and the project is planned again", async () => {
    await world.addActive("a");
    await world.enable();
    await world.fire("planner");
    await world.stack.queues.call("PurgeQueue", "check");
    world.advance(HOUR);
    expect(await world.tick()).toEqual([]);
    world.advance(HOUR);
    expect(await world.tick()).toEqual(["a scan"]);
  });

  test("keeps ticks for 30 days and runs for 400", async () => {
    await world.addProjects("a");
    await world.enable();
    await world.tick();
    await world.set({ enabled: false });
    const kept = async (days: number) => {
      world.advance(days * DAY);
      await world.fire("planner");
      return [(await world.rows(sql`select from ticks`)).length, (await world.rows(sql`select from runs`)).length];
    };
    expect([await kept(29), await kept(2), await kept(368), await kept(2)]).toEqual([
      [1, 1],
      [0, 1],
      [0, 1],
      [0, 0],
    ]);
  });
});

test("retention deletes in short statements outside the turn, and its failure costs no tick", async () => {
  await world.addProjects("a");
  await world.enable(UNREAD);
  await world.db.run(sql`
    insert into runs (id, project_id, requested_at, finished_at, status, triggered_by, published)
    select gen_random_uuid(), 'a', ${daysAgo(401)}, ${daysAgo(401)}, 'skipped', 'schedule', true from generate_series(1, 12000)`);
  world.cut("postgres", "delete from runs");
  await expect(world.fire("planner")).rejects.toThrow("injected");
  expect(await world.held("check")).toBe(1);
  [world.fault, world.calls.length] = [undefined, 0];
  await world.fire("planner");
  const deletes = world.calls.filter(({ body }) => body.includes("delete from runs"));
  expect([deletes.map(({ body }) => body.includes("advisory")), await world.rows(sql`select from runs`)]).toEqual([
    [false, false, false],
    [],
  ]);
});
