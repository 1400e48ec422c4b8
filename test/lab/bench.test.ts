import { expect, test } from "vitest";
import { drawChart } from "../../bench/chart.ts";
import { median, medianTimes, type Target } from "../../bench/harness.ts";
import { fallsShort } from "../../bench/table.ts";

test("contenders take turns, and each is prepared ahead of every run and tidied after it", async () => {
  let order = "";
  const ours = { before: () => (order += "-"), run: () => (order += "a"), after: () => (order += ".") };
  await medianTimes([ours, { run: () => (order += "b") }], { rounds: 2, warmUp: 1, runsPerTurn: 2 });
  expect(order).toBe("-a.-a.bb".repeat(3));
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

test("the chart has one panel for the charted rows of a name, with bars in proportion", () => {
  const row = (peer: string, value: number, charted = true) =>
    ({ name: "echo", unit: "ms", ours: 10, peer: { name: peer, value }, charted }) as const;
  const svg = drawChart([row("a & b", 100), row("c", 50), row("left out", 999, false)], "a machine");
  const widths = [...svg.matchAll(/<rect class="(?:ours|peer)".*? width="(\d+)"/g)].map(([, width]) => Number(width));
  expect(widths.map((width) => width / widths[0])).toEqual([1, 10, 5]);
  expect(svg).toContain(">a &amp; b<");
});
