import { defineConfig } from "vitest/config";

// Without isolation each worker boots the embedded ClickHouse once, for all its files.
const shared = { isolate: false, testTimeout: 120_000, hookTimeout: 60_000 };
const apart = ["test/infra/**", "test/delivery/**", "test/weeks/**"];

export default defineConfig({
  test: {
    maxWorkers: 2,
    silent: "passed-only",
    projects: [
      { test: { ...shared, name: "main", include: ["{packages,test}/**/*.test.ts"], exclude: apart } },
      { test: { ...shared, name: "infra", include: ["test/infra/*.test.ts"] } },
      { test: { ...shared, name: "weeks", include: ["test/weeks/*.test.ts"], testTimeout: 1_200_000 } },
      { test: { ...shared, name: "delivery", include: ["test/delivery/*.test.ts"], testTimeout: 600_000 } },
    ],
  },
});
