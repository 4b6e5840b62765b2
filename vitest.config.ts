import { globSync, readFileSync } from "node:fs";
import { defineConfig } from "vitest/config";

const shared = {
  // Node runs the source as it is. Vite's runner would make each call between modules slower.
  experimental: { viteModuleRunner: false, nodeLoader: false },
  // Each worker boots the embedded engines once, for all its files.
  isolate: false,
  testTimeout: 120_000,
  hookTimeout: 60_000,
  // `npm test` leaves out each test that has one of these. So the statements of a `slow` case must also run in an untagged
  // one, and a `study` leaves a smaller untagged case to guard it.
  tags: [
    { name: "race", description: "Needs real servers, since PGlite runs one transaction at a time", timeout: 120_000 },
    { name: "slow", description: "Takes about two seconds or more", timeout: 120_000 },
    { name: "study", description: "Part of the benchmark: many seeds, or many simulated weeks", timeout: 600_000 },
  ],
};

/** Each is a folder of `test/` that `npm test` leaves out. */
const SUITES = ["clickhouse", "cube", "delivery", "infra", "recipes", "serve", "stores", "weeks"];

const main = globSync("{packages,test}/**/*.test.ts", { exclude: SUITES.map((suite) => `test/${suite}`) });
const tagged = main.filter((file) => /tags: "/.test(readFileSync(file, "utf8")));

export default defineConfig({
  test: {
    maxWorkers: 2,
    silent: "passed-only",
    projects: [
      { test: { ...shared, name: "main", include: main, testTimeout: 10_000 } },
      // For a run that picks tests by their tags, and need not load the other files.
      { test: { ...shared, name: "tagged", include: tagged } },
      ...SUITES.map((name) => ({
        // Each file of `clickhouse` configures an engine of its own.
        test: { ...shared, name, include: [`test/${name}/*.test.ts`], isolate: name === "clickhouse" },
      })),
    ],
  },
});
