import { defineConfig } from "vitest/config";

// Without isolation each worker boots the embedded engines once, for all its files.
const shared = { isolate: false, testTimeout: 120_000, hookTimeout: 60_000 };
const apart = ["test/infra/**", "test/delivery/**", "test/weeks/**", "test/stores/**", "test/cluster/**"];

/** Where two transactions or commands can meet. PGlite runs one at a time, so these are repeated over real servers. */
const CAN_RACE = [
  "packages/api/app.test.ts",
  "packages/runtime/migrate.test.ts",
  "packages/suggestions/budget.test.ts",
  "packages/suggestions/{checking/checker,planning/planner,scanning/scanner}.test.ts",
  "packages/warming/passes/{warmer,plan-to-sender}.test.ts",
  "packages/warming/selection/selection.test.ts",
  "packages/suggestions/projects/views.test.ts",
  "test/simulation/{simulate,spending}.test.ts",
];

/** Between them, these send every statement that we have for ClickHouse. */
const READ_CLICKHOUSE = [
  "packages/suggestions/{checking/{activity,changes},scanning/built-in,evidence/backtest}.test.ts",
  "packages/warming/{application/dates,demand/{funnel,rollup,untagged},selection/choose,rehearsal/twin,passes/payoff}.test.ts",
  "test/savings.test.ts",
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
      // For a ClickHouse user with the analyzer that was the default before 24.3.
      {
        test: {
          ...shared,
          name: "old-analyzer",
          include: READ_CLICKHOUSE,
          env: { TEST_CLICKHOUSE_PROFILE: "enable_analyzer=0" },
        },
      },
      { test: { ...shared, name: "infra", include: ["test/infra/*.test.ts"] } },
      // Projects run in the order of their names, and this one has the longest test, which should start first.
      { test: { ...shared, name: "across-weeks", include: ["test/weeks/*.test.ts"], testTimeout: 1_200_000 } },
      { test: { ...shared, name: "delivery", include: ["test/delivery/*.test.ts"], testTimeout: 600_000 } },
    ],
  },
});
