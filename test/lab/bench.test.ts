import { expect, test } from "vitest";
import { median, medianTimes, type Target } from "../../bench/harness.ts";
import { fallsShort } from "../../bench/table.ts";

test("contenders take turns, and each is prepared ahead of every run", async () => {
  let order = "";
  const ours = { before: () => (order += "-"), run: () => (order += "a") };
  await medianTimes([ours, { run: () => (order += "b") }], { rounds: 2, warmUp: 1, runsPerTurn: 2 });
  expect(order).toBe("-a-abb".repeat(3));
});

test("the median is the middle value, or the mean of the middle two", () => {
  expect([median([100, 9, 20]), median([100, 9, 20, 30])]).toEqual([20, 25]);
});

test.each<[Target, number]>([
  [{ timesFaster: 10 }, 10],
  [{ timesPeerAtMost: 1.25 }, 125],
  [{ atMost: 200 }, 200],
])("beside a peer's 100, the target %j is met up to %d", (target, bound) => {
  const row = { name: "row", unit: "ms", peer: { name: "peer", value: 100 }, target } as const;
  expect([bound, bound + 1, Number.NaN].map((ours) => fallsShort({ ...row, ours }))).toEqual([false, true, true]);
});
