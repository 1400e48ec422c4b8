import { availableParallelism } from "node:os";
import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    globalSetup: "test/support/homes.ts",
    setupFiles: "test/support/isolate.ts",
    reporters: ["default", "./test/support/tally.ts"],
    // Most tests wait on a sandbox or a timeout, so one worker for each core would leave the cores idle.
    maxWorkers: Math.min(3 * availableParallelism(), 12),
    slowTestThreshold: 5000,
    testTimeout: 60_000,
    hookTimeout: 120_000,
  },
});
