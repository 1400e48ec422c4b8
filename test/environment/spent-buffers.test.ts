import { runInNewContext } from "node:vm";
import { expect, test } from "vitest";
import { countSpent } from "../../src/environment/spent-buffers.ts";
import { MiB } from "../../src/environment/units.ts";

test("spent buffers do not pile up, and the program gains no `gc`", () => {
  const before = process.memoryUsage().arrayBuffers;
  let peak = 0;
  for (let count = 0; count < 200; count++) {
    countSpent(Buffer.allocUnsafe(MiB).length);
    peak = Math.max(peak, process.memoryUsage().arrayBuffers - before);
  }
  expect(peak).toBeLessThan(28 * MiB);
  expect([globalThis.gc, runInNewContext("globalThis.gc")]).toEqual([undefined, undefined]);
});
