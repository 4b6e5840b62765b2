import { expect, test } from "vitest";
import { meetsAll } from "./paths.ts";
import { postHogProfile } from "./posthog.ts";

// From `staleness_default` in PostHog's posthog/interval_specs.py.
test.each([
  ["minute", 300],
  ["hour", 3600],
  ["day", 21_600],
  ["week", 86_400],
  ["month", 86_400],
  ["quarter", 86_400],
  ["year", 86_400],
])("PostHog's TTL for the interval %s is %i seconds", (interval, seconds) => {
  const entry = postHogProfile().fresh.find(({ when = {} }) => meetsAll({ query: { interval } }, when));
  expect(entry.seconds).toBe(seconds);
});
