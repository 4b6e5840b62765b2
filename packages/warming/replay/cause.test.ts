import { expect, test } from "vitest";
import { asLoggedVariants } from "../../../test/support/habits.ts";
import { range } from "../../../test/support/random.ts";
import { fixWarmingSettings } from "../settings.ts";
import { causeOfNoSaving } from "./cause.ts";

test.each([
  ["queries that are too fast", 3600, (n: number) => [0, n * 3600, 20], /under 200 ms/],
  ["queries that are never asked for again", 3600, (n: number) => [n, n * 3600, 2000], /not asked for again/],
  ["a TTL of minutes", 120, (n: number) => [0, n * 3600, 2000], /last only 2 minutes/],
  ["no cache", 0, (n: number) => [0, n * 3600, 2000], /Give it a cache first/],
])("where nothing is saved for %s, that is named as the cause", (_, ttl, request, expected) => {
  const log = asLoggedVariants(
    range(9)
      .map(request)
      .map(([n, time, ms]) => ({ project: "p", query: { n }, time, ms })),
  );
  const policy = { waiting_saved: 0, warms: 9, over_budget: 0 };
  expect(causeOfNoSaving(policy, { log, ttl, from: 0 }, fixWarmingSettings({}).settings)).toMatch(expected);
});
