import { defineConfig } from "vitest/config";

// Without isolation each worker boots the embedded engines once, for all its files.
const shared = { isolate: false, testTimeout: 120_000, hookTimeout: 60_000 };
const apart = [
  "test/infra/**",
  "test/delivery/**",
  "test/weeks/**",
  "test/stores/**",
  "test/cluster/**",
  "test/serve/**",
  "test/cube/**",
];

/** Where two transactions or commands can meet. PGlite runs one at a time, so these are repeated over real servers. */
const CAN_RACE = [
  "packages/api/app.test.ts",
  "packages/runtime/migrate.test.ts",
  "packages/suggestions/budget.test.ts",
  "packages/suggestions/{checking/checker,planning/planner,scanning/scanner}.test.ts",
  "packages/warming/passes/warmer.test.ts",
  "packages/warming/selection/lease.test.ts",
  "packages/suggestions/projects/views.test.ts",
  "test/simulation/{simulate,spending}.test.ts",
];

export default defineConfig({
  test: {
    maxWorkers: 2,
    silent: "passed-only",
    projects: [
      { test: { ...shared, name: "main", include: ["{packages,test}/**/*.test.ts"], exclude: apart } },
      { test: { ...shared, name: "cluster", include: ["test/cluster/*.test.ts"], isolate: true } },
      { test: { ...shared, name: "races", include: CAN_RACE } },
      { test: { ...shared, name: "stores", include: ["test/stores/*.test.ts"] } },
      { test: { ...shared, name: "serve", include: ["test/serve/*.test.ts"] } },
      { test: { ...shared, name: "cube", include: ["test/cube/*.test.ts"] } },
      { test: { ...shared, name: "infra", include: ["test/infra/*.test.ts"] } },
      // Projects run in the order of their names, and this one has the longest test, which should start first.
      { test: { ...shared, name: "across-weeks", include: ["test/weeks/*.test.ts"], testTimeout: 300_000 } },
      { test: { ...shared, name: "delivery", include: ["test/delivery/*.test.ts"], testTimeout: 300_000 } },
    ],
  },
});
