import sql from "sql-template-tag";
import { describe, expect, test } from "vitest";
import { START } from "../../../test/support/clock.ts";
import { range } from "../../../test/support/random.ts";
import { useWorld } from "../../../test/support/use-world.ts";
import { outage } from "../../../test/support/world.ts";
import { DAY, HOUR, MINUTE } from "../../runtime/time.ts";

const world = await useWorld();

test("a quiet project is stamped, not forwarded, and its event has the exact numbers", async () => {
  await world.addProjects("quiet");
  await world.addEvents(world.activity("quiet", 12, 2));
  await world.enable();
  expect(await world.tick()).toEqual(["quiet low_activity"]);
  expect(await world.standing("quiet")).toMatchObject({ status: "low_activity", last_requested_at: START });
  expect(await world.held("scan")).toBe(0);
  expect(world.metrics).toMatchObject({ ChecksSkipped: 1, SkipsTooFewEvents: 1 });
  expect(world.published).toMatchObject([
    {
      "detail-type": "$scout_suggestions_generated",
      time: START.toISOString(),
      detail: {
        team_id: "quiet",
        status: "skipped",
        skip_reason: "low_activity",
        activity_window_days: 14,
        activity_event_count: 12,
        activity_active_days: 2,
        suggestion_count: 0,
        runtime_s: null,
        tier: 4,
        triggered_by: "schedule",
      },
    },
  ]);
});

test("a child's events count for its root, which is forwarded after one read", async () => {
  await world.addProjects("root", { id: "child", parent_id: "root" });
  await world.addEvents(world.activity("root", 50, 1), world.activity("child", 50, 3));
  await world.enable();
  expect(await world.tick()).toEqual(["root scan"]);
  expect([await world.held("scan"), world.reads().length]).toEqual([1, 1]);
  expect((await world.standing("child")).last_requested_at).toEqual(START);
});

test("an allowlisted project is forwarded unread", async () => {
  await world.addProjects("7");
  await world.enable({ team_allowlist: [7] });
  expect(await world.tick()).toEqual(["7 scan"]);
  expect(world.reads()).toEqual([]);
});

test("a quiet project is checked again after the refresh window, and keeps its items and failure count", async () => {
  await world.addProjects("a");
  await world.addEvents(world.activity("a", 200, 4, "$exception"));
  await world.enable();
  await world.tick(["check", "scan"]);
  await world.db.run(sql`update projects set scan_failures = 2`);
  world.advance(20 * DAY);
  expect(await world.tick()).toEqual(["a low_activity"]);
  expect(
    await world.rows(sql`select item ->> 'skill_name' as skill, scan_failures from suggestions, projects`),
  ).toEqual([{ skill: "error-spikes", scan_failures: 2 }]);
  await world.addEvents(world.activity("a", 200, 4));
  world.advance(7 * DAY - 30 * MINUTE);
  expect(await world.tick()).toEqual([]);
  expect(await world.tick()).toEqual(["a scan"]);
});

test.each([
  ["is quiet", async () => {}],
  ["loses its approval", () => world.addProjects({ id: "a", ai_approved: false })],
  ["is blocklisted", () => world.set({ team_blocklist: ["a"] })],
  ["becomes a child", () => world.addProjects({ id: "a", parent_id: "c" })],
  ["is deleted", () => world.api("DELETE", "/projects/a")],
])("the slot of a candidate that %s goes to the next, and no further", async (_, change) => {
  await world.addProjects("a");
  await world.addActive("b", "c");
  await world.enable({ max_children_per_tick: 1, overselect_factor: 3 });
  await world.fire("planner");
  await change();
  await world.drain(["check"]);
  expect((await world.decisions()).filter(({ decision }) => decision === "scan")).toMatchObject([{ id: "b" }]);
  expect(await world.standing("c")).toMatchObject({ last_requested_at: null, last_check: null });
});

test("a slot passes over a reserve project that was refreshed meanwhile", async () => {
  await world.addProjects("a");
  await world.addActive("b", "c");
  await world.enable({ max_children_per_tick: 1, overselect_factor: 3 });
  await world.fire("planner");
  await world.api("POST", "/projects/b/suggestions/refresh");
  await world.drain(["scan"]);
  await world.drain(["check"]);
  expect((await world.decisions()).map(({ id }) => id)).toEqual(["a", "c"]);
});

test("switching off in mid-tick stops reads and stamps", async () => {
  await world.addActive("a", "b");
  await world.enable({ max_children_per_tick: 1 });
  await world.fire("planner");
  await world.set({ enabled: false });
  await world.drain();
  expect([world.reads(), await world.rows(sql`select from projects where last_requested_at is not null`)]).toEqual([
    [],
    [],
  ]);
});

test("audits forward the same share of quiet projects every time, within the cap", { tags: "slow" }, async () => {
  await world.addProjects(...range(12).map(String));
  await world.enable({ audit_share: 0.3, max_children_per_tick: 12 });
  const first = (await world.tick(["check", "scan"], 4)).filter((line) => line.endsWith("scan"));
  expect(first.length).toBeGreaterThan(0);
  expect(first.length).toBeLessThan(8);
  expect(world.published.filter(({ detail }) => detail.triggered_by === "audit")).toHaveLength(first.length);
  world.advance(7 * DAY);
  expect((await world.tick(["check", "scan"], 4)).filter((line) => line.endsWith("scan")).sort()).toEqual(first.sort());
  world.advance(7 * DAY);
  await world.set({ audit_share: 1, max_children_per_tick: 2 });
  expect(await world.tick()).toHaveLength(2);
});

test("of three messages only the one that fails returns, and the log names the cause", async () => {
  await world.addActive("a", "b");
  await world.enable();
  await world.fire("planner");
  const [first, third] = await world.stack.queues.held("check");
  const Records = [first.body, '{"request_id":7}', third.body].map((body, n) => ({
    messageId: `m${n}`,
    body,
    attributes: { ApproximateReceiveCount: "1" },
  }));
  expect(await world.invoke("checker", { Records })).toEqual({ batchItemFailures: [{ itemIdentifier: "m1" }] });
  expect(world.logs.join()).toMatch(/malformed: request_id/);
  expect([await world.held("scan"), world.metrics.MessagesFailed]).toEqual([2, 1]);
});

describe("sends", () => {
  test.each(["sqs", "eventbridge"] as const)(
    "a redelivery finishes what %s refused, without deciding again",
    async (service) => {
      await world.addProjects("a");
      await world.addActive("b");
      await world.enable({ max_children_per_tick: 1 });
      await world.fire("planner");
      world.cut(service);
      await world.deliver("check");
      world.fault = undefined;
      await world.drain(["check"]);
      expect([world.reads().length, world.published.length, await world.held("scan")]).toEqual([2, 1, 1]);
    },
  );

  test("entries refused under HTTP 200 are sent again", async () => {
    await world.addProjects("a", "b");
    await world.enable();
    const refused = new Set();
    world.fault = async ({ service, body, pass }) => {
      if (refused.has(service) || !["sqs", "eventbridge"].includes(service)) return;
      refused.add(service);
      if (service === "eventbridge")
        return Response.json({ FailedEntryCount: 1, Entries: [{ ErrorCode: "InternalFailure" }] });
      const batch = JSON.parse(body);
      const answer = await (await pass({ body: JSON.stringify({ ...batch, Entries: batch.Entries.slice(1) }) })).json();
      return Response.json({ ...answer, Failed: [{ Id: "0", Code: "InternalError", SenderFault: false }] });
    };
    expect(await world.tick()).toEqual(["a low_activity", "b low_activity"]);
    expect(world.published).toHaveLength(2);
  });
});

describe("with ClickHouse unreachable", () => {
  async function failBoth() {
    await world.addProjects("a-quiet");
    await world.addActive("b-active", "c-reserve");
    await world.enable({ max_children_per_tick: 2 });
    world.cut("clickhouse");
    expect(await world.tick()).toEqual(["a-quiet check_failed", "b-active check_failed"]);
    world.fault = undefined;
  }

  test("checks are dead-lettered, keep their slots and stamp nothing; a replay decides each once and promotes nobody", async () => {
    await failBoth();
    expect([await world.held("check-dlq"), world.reads().length, world.published]).toEqual([2, 10, []]);
    expect(
      await world.rows(
        sql`select from projects where status is not null or last_requested_at is not null or scan_failures > 0`,
      ),
    ).toEqual([]);
    for (const { body } of await world.stack.queues.held("check-dlq"))
      await world.stack.queues.call("SendMessage", "check", { MessageBody: body });
    await world.redrive("check");
    await world.drain(["check", "scan"], 4);
    expect(await world.rows(sql`select project_id, status from runs order by 1`)).toEqual([
      { project_id: "a-quiet", status: "skipped" },
      { project_id: "b-active", status: "completed" },
    ]);
  });

  test("a replay reads today's activity and respects today's gates", async () => {
    await failBoth();
    await world.addActive("a-quiet");
    await world.set({ team_blocklist: ["b-active"] });
    await world.redrive("check");
    await world.drain(["check"]);
    expect(await world.decisions()).toMatchObject([{ id: "a-quiet", decision: "scan" }]);
  });

  test("a replay does nothing for a project that has been picked since", async () => {
    await failBoth();
    world.advance(HOUR);
    await world.tick(["check", "scan"]);
    const before = [world.reads().length, world.published.length];
    await world.redrive("check");
    await world.drain();
    expect([world.reads().length, world.published.length]).toEqual(before);
  });

  test("a project whose read always fails is held back for an hour, doubling to a day", async () => {
    await world.addProjects("bad");
    await world.enable();
    world.fault = ({ service }) => (service === "clickhouse" ? outage() : undefined);
    for (const hours of [1, 2, 4, 8, 16, 24, 24]) {
      expect(await world.tick()).toEqual(["bad check_failed"]);
      world.advance(hours * HOUR - 30 * MINUTE);
      expect(await world.tick()).toEqual([]);
    }
  });
});
