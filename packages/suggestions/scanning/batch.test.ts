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
