import { expect, test } from "vitest";
import * as z from "zod";
import { OverLimitError, ServiceError } from "./errors.ts";
import { onMessages, onSchedule } from "./handlers.ts";
import { lambda } from "./lambda.ts";

const INVOCATION = { getRemainingTimeInMillis: () => 60_000 };

function countingHost() {
  const counted: string[] = [];
  return { counted, now: () => new Date(0), log() {}, count: (metric: string) => counted.push(metric) };
}

test("a scheduled run that ends well counts as finished", async () => {
  const host = countingHost();
  await onSchedule(host, "selector", async () => {})({}, INVOCATION);
  expect(host.counted).toEqual(["SelectorFinished"]);
});

test("a scheduled run that throws does not count as finished", async () => {
  const host = countingHost();
  const run = onSchedule(host, "selector", () => Promise.reject(new Error("down")));
  await expect(run({}, INVOCATION)).rejects.toThrow("down");
  expect(host.counted).toEqual([]);
});

test.each([
  [2, false],
  [3, true],
])("failure %i of a message counts toward the alarm: %s", async (receives, isCounted) => {
  const host = countingHost();
  const Records = [{ messageId: "m", body: "{}", attributes: { ApproximateReceiveCount: receives } }];
  await onMessages(host, z.unknown(), () => Promise.reject(new Error("down")))({ Records }, INVOCATION);
  expect(host.counted.includes("MessagesFailedRepeatedly")).toBe(isCounted);
});

test.each([
  ["Postgres was away", "rejected", new ServiceError("Postgres", "no answer in time")],
  ["a read passed its limit", "fulfilled", new OverLimitError("ClickHouse", "error 159")],
])("Lambda repeats only a run that is rejected, and one in which %s is %s", async (_, status, error) => {
  const [outcome] = await Promise.allSettled([lambda(() => () => Promise.reject(error))({}, INVOCATION)]);
  expect(outcome.status).toBe(status);
});
