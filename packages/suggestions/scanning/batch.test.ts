import { expect, test } from "vitest";
import { batchOf, suggestion } from "../../../test/support/agent.ts";
import { judgeBatch } from "./batch.ts";

const kept = (items: unknown[]) => judgeBatch({ items }).items.map((item) => item.skill_name);

test.each([
  { kind: "other" },
  { kind: "custom" },
  { skill_name: "Not a slug" },
  { title: "x".repeat(81) },
  { title: "nul\0" },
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
])("an item with a bad field is dropped: %#", (bad) => {
  expect(kept([suggestion("bad", bad), suggestion("good")])).toEqual(["good"]);
});

test("an item at every limit is kept", () => {
  const proposed_config = { run_cron_schedule: "0 9 * * 1-5", run_interval_minutes: 30, emit: false };
  expect(
    kept([
      suggestion("full", { kind: "custom", title: "😀".repeat(80), draft_body: "x".repeat(20_000), proposed_config }),
    ]),
  ).toEqual(["full"]);
});

test("repeats are dropped, and the first five are kept", () => {
  expect(kept(batchOf("a", "a", "b", "c", "d", "e", "f").items)).toEqual(["a", "b", "c", "d", "e"]);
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
