import { expect, test } from "vitest";
import { batchOf, suggestion } from "../../../test/support/agent.ts";
import { judgeBatch } from "./batch.ts";

const kept = (items: unknown[]) => judgeBatch({ items }).items.map((item) => item.skill_name);

test.each([
  { kind: "other" },
  { kind: "custom" },
  { skill_name: "Not a slug" },
  { title: 7 },
  { draft_body: "nul\0" },
  { why_here: " " },
  { draft_body: "x".repeat(20_001) },
  { proposed_config: { run_interval_minutes: 29 } },
  { proposed_config: { run_interval_minutes: 43_201 } },
  { proposed_config: { run_cron_schedule: "every day" } },
  ...["* * * * *", "0 0 31 2 *", "0,29 9 * * *", "10,50 0,23 1,31 * *", "0 0 9 * * *"].map((run_cron_schedule) => ({
    proposed_config: { run_cron_schedule },
  })),
  { gap: "yes" },
  { confidence: "certain" },
])("an item with a bad field is dropped, and the reason names the field: %#", (bad) => {
  const { items, dropped } = judgeBatch({ items: [suggestion("bad", bad), suggestion("good")] });
  const field = bad.kind === "custom" ? "draft_body" : Object.keys(bad)[0];
  expect(items).toMatchObject([{ skill_name: "good" }]);
  expect(dropped).toMatchObject([{ index: 0, reason: expect.stringMatching(`^${field}`) }]);
});

test.each([
  ["title", "😀".repeat(81), `${"😀".repeat(79)}…`],
  ["title", " nul\0 and half a pair \ud83d", "nul and half a pair \ufffd"],
  ["why_here", "x".repeat(5001), `${"x".repeat(4999)}…`],
  ["description", "x".repeat(5001), `${"x".repeat(4999)}…`],
])("text that is only shown is made to fit, and costs no item: %s %#", (field, given, stored) => {
  expect(judgeBatch({ items: [suggestion("x", { [field]: given })] }).items).toMatchObject([{ [field]: stored }]);
});

test("an item at every limit is kept", () => {
  const proposed_config = { run_cron_schedule: "0 9 * * 1-5", run_interval_minutes: 30, emit: false };
  expect(
    kept([
      suggestion("full", { kind: "custom", title: "😀".repeat(80), draft_body: "x".repeat(20_000), proposed_config }),
    ]),
  ).toEqual(["full"]);
});

test("the first five are kept, and each repeat and surplus item is listed", () => {
  const batch = batchOf("a", "a", "b", "c", "d", "e", "f");
  expect(kept(batch.items)).toEqual(["a", "b", "c", "d", "e"]);
  expect(judgeBatch(batch).dropped).toEqual([
    { index: 1, skill_name: "a", reason: "an earlier item has the same skill_name" },
    { index: 6, skill_name: "f", reason: "a batch keeps 5 items at most" },
  ]);
});

test("of a huge batch only the start is judged, and the list of dropped items says so", () => {
  const { dropped } = judgeBatch({ items: [suggestion("a"), ...Array(100_000).fill(0)] });
  expect(dropped).toHaveLength(100);
  expect(dropped.at(-1).reason).toBe("only the first 100 of the batch's 100001 items were read");
});

test.each([
  ["*/30 * * * *", "*/30 * * * *"],
  ["0 0 29 2 *", "0 0 29 2 *"],
  ["", null],
  [" ", null],
])("the schedule %j is kept as %j", (run_cron_schedule, stored) => {
  const [{ proposed_config }] = judgeBatch({
    items: [suggestion("x", { proposed_config: { run_cron_schedule } })],
  }).items;
  expect(proposed_config).toEqual({ run_cron_schedule: stored });
});
