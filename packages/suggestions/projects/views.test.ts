import sql from "sql-template-tag";
import { afterAll, beforeEach, expect, test } from "vitest";
import { batchOf, SCAN_SECRET, startAgent } from "../../../test/support/agent.ts";
import { START } from "../../../test/support/clock.ts";
import { useWorld } from "../../../test/support/use-world.ts";
import { postgresProbes } from "../../doctor/postgres.ts";
import { DAY } from "../../runtime/time.ts";
import { readSettings } from "../../settings/store.ts";
import { describeBatchUse, readBatchUse } from "../evidence/batches.ts";
import { readBacklog } from "../planning/backlog.ts";

const world = await useWorld();
const agent = await startAgent();
afterAll(agent.close);
beforeEach(async () => {
  world.configure({ SCAN_URL: agent.url, SCAN_SECRET });
  agent.answer = () => Response.json(batchOf("x"));
  await world.enable({ unseen_after_days: 10, min_events_in_window: 0, min_active_days_in_window: 0 });
  await world.addProjects("watched", "unseen", { id: "child", parent_id: "unseen" });
});

const post = (id: string, what: string) => world.api("POST", `/projects/${id}/suggestions/${what}`);
/** Who is scanned on that day, after a view of "watched" unless that is left out. */
async function scannedOn(day: number, isViewed = true) {
  world.time = new Date(Number(START) + day * DAY);
  if (isViewed) await post("watched", "seen");
  return (await world.tick(["check", "scan"])).map((turn) => turn.split(" ")[0]).toSorted();
}

test.each([
  ["a view of a child", () => post("child", "seen")],
  ["a dismissal", () => post("unseen", "x/dismiss")],
  ["an import", () => world.addProjects({ id: "child", last_seen_at: world.time.toISOString() })],
  ["being marked stale", () => post("unseen", "stale")],
  ["the allowlist", () => world.set({ team_allowlist: ["unseen"] })],
])("a project that nobody has seen is not planned, nor overdue, and comes back with %s", async (_, bringBack) => {
  expect(await Array.fromAsync([0, 7, 14], (day) => scannedOn(day))).toEqual([
    ["unseen", "watched"],
    ["unseen", "watched"],
    ["watched"],
  ]);
  expect([
    await world.standing("unseen"),
    await readBacklog(world.db, await readSettings(world.db), world.time),
  ]).toMatchObject([{ gate: "unseen" }, { overdue: 0 }]);
  await bringBack();
  expect(await scannedOn(15)).toEqual(["unseen"]);
});

test("a project is not unseen before the stage's first view or its own first batch, nor while no view is reported", async () => {
  await scannedOn(0, false);
  expect(await scannedOn(20)).toEqual(["unseen", "watched"]);
  await world.addProjects("late");
  expect(await scannedOn(35)).toEqual(["late", "watched"]);
  expect(await scannedOn(42)).toEqual(["late", "watched"]);

  world.advance(6 * DAY);
  await post("watched", "x/accept");
  expect(await scannedOn(50, false)).toEqual(["late", "unseen", "watched"]);
  const views = postgresProbes(world.host).find(({ name }) => name === "views");
  expect(await views.run()).toMatchObject({ status: "warn", detail: expect.stringContaining("and skips none") });
});

test("a view is one statement, and last_seen_at only moves forward, never past now", async () => {
  world.calls.length = 0;
  expect([
    (await post("child", "seen")).status,
    world.calls.filter(({ service }) => service === "postgres").length,
  ]).toEqual([204, 1]);
  expect((await post("nobody", "seen")).status).toBe(404);
  const seenAfter = async (last_seen_at: string | null) => {
    await world.api("PUT", "/projects", [{ id: "unseen", name: String(last_seen_at), last_seen_at }]);
    return (await world.rows(sql`select last_seen_at from projects where id = 'unseen'`))[0].last_seen_at;
  };
  world.advance(DAY);
  expect(await Array.fromAsync(["2020-01-01T00:00:00Z", null, "2099-01-01T00:00:00Z"], seenAfter)).toEqual([
    START,
    START,
    world.time,
  ]);
});

test("the share of batches that were seen counts those that have been replaced too", async () => {
  await scannedOn(0);
  world.advance(DAY);
  await post("watched", "x/accept");
  await scannedOn(7);
  const use = await readBatchUse(world.db, START);
  // The view at each tick is at the very time of its batch.
  expect(use).toMatchObject({ batches: 4, seen: 2, accepted: 1 });
  expect(describeBatchUse(use, 0.5).join(" ")).toMatch(
    /50% of the 4 .* opened cost \$1.00, .* accepted suggestion \$2.00/,
  );
});
