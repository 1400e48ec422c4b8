import { defineConfig } from "vitest/config";

// These tests need the package registry, and so the user's own npm settings. `npm test` needs neither.
export default defineConfig({
  test: {
    include: ["test/install/*.install.ts"],
    reporters: ["verbose", "./test/support/tally.ts"],
    testTimeout: 180_000,
    hookTimeout: 600_000,
  },
});
