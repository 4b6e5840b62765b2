import { globSync, readFileSync } from "node:fs";
import { defineConfig } from "vitest/config";
import { BaseSequencer, type TestSpecification } from "vitest/node";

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

/** These take a minute or more. Started last, one of them would leave the other core idle at the end. */
const LONGEST = /(serve|recovery|local|install)\.test\.ts$/;

class LongestFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const rank = ({ moduleId }: TestSpecification): number => (LONGEST.test(moduleId) ? 0 : 1);
    return (await super.sort(files)).sort((a, b) => rank(a) - rank(b));
  }
}

export default defineConfig({
  test: {
    maxWorkers: 2,
    silent: "passed-only",
    sequence: { sequencer: LongestFirst },
    projects: [
      { test: { ...shared, name: "main", include: main, testTimeout: 10_000 } },
      // For a run that picks tests by their tags, and need not load the other files.
      { test: { ...shared, name: "tagged", include: tagged } },
      ...SUITES.map((name) => ({
        // Each file of `clickhouse` configures an engine of its own.
        test: { ...shared, name, include: [`test/${name}/*.test.ts`], isolate: name === "clickhouse" },
      })),
      // For CI. A worker boots the engines anew for each project, so the suites that can share them are one project here.
      {
        test: {
          ...shared,
          name: "suites",
          include: [`test/{${SUITES.filter((name) => name !== "clickhouse")}}/*.test.ts`],
        },
      },
    ],
  },
});
