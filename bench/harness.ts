import assert from "node:assert/strict";
import type { Server } from "../test/support/servers.ts";

export { lab } from "../test/support/servers.ts";

/** A file in `scenarios/` exports one of these, or a list of them, as its default. */
export interface Scenario {
  name: string;
  needs?: Server[];
  run(): AsyncIterable<Row>;
}

export type Unit = "ms" | "bytes" | "count";

/** `timesFaster` and `timesPeerAtMost` bound the ratio to the peer. `atMost` bounds our own figure, in its unit. */
export type Target = { timesFaster: number } | { timesPeerAtMost: number } | { atMost: number };

/** One line of the table. Less is better in every unit. */
export interface Row {
  name: string;
  unit: Unit;
  ours: number;
  peer?: { name: string; value: number };
  target?: Target;
  /** Puts the row in the chart, in one panel with the other rows of its name. */
  charted?: boolean;
}

/** One thing to time. It should throw if its result is wrong, so that a failure is never counted as fast. */
export interface Contender {
  run(): unknown;
  /** Runs ahead of each `run`, off the clock. */
  before?(): unknown;
  /** Runs after each `run`, off the clock. */
  after?(): unknown;
}

export interface Rounds {
  rounds?: number;
  /** Rounds that are run first, and not counted. */
  warmUp?: number;
  /** How many runs a contender gets, back to back, before it is the other's turn. */
  runsPerTurn?: number;
}

export interface Peer extends Contender {
  name: string;
  target?: Target;
}

interface Heat extends Rounds, Pick<Row, "name" | "charted"> {
  ours: Contender;
}

/** Times ours and the peers taking turns, so that a change in the machine's load falls on all. Each peer gets a row. */
export async function raceAll({ name, charted, ours, peers, ...rounds }: Heat & { peers: Peer[] }): Promise<Row[]> {
  const [ourMs = Number.NaN, ...peerMs] = await medianTimes([ours, ...peers], rounds);
  return peers.map(({ name: peer, target }, index) => {
    const value = peerMs[index] ?? Number.NaN;
    return { name, unit: "ms", ours: ourMs, peer: { name: peer, value }, target, charted };
  });
}

export async function race({ peer, target, ...heat }: Heat & { peer: Peer; target?: Target }): Promise<Row> {
  const [row] = await raceAll({ ...heat, peers: [{ target, ...peer }] });
  assert.ok(row);
  return row;
}

/** The median time of each contender, in milliseconds. */
export async function medianTimes(
  contenders: Contender[],
  { rounds = 100, warmUp = Math.ceil(rounds / 10), runsPerTurn = 1 }: Rounds = {},
): Promise<number[]> {
  const lanes = contenders.map((contender) => ({ contender, times: [] as number[] }));
  for (let round = -warmUp; round < rounds; round++) {
    for (const { contender, times } of lanes) {
      for (let run = 0; run < runsPerTurn; run++) {
        const elapsed = await time(contender);
        if (round >= 0) times.push(elapsed);
      }
    }
  }
  return lanes.map(({ times }) => median(times));
}

export async function time(contender: Contender): Promise<number> {
  await contender.before?.();
  const startedAt = performance.now();
  await contender.run();
  const elapsed = performance.now() - startedAt;
  await contender.after?.();
  return elapsed;
}

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return ((sorted[Math.floor(middle)] ?? Number.NaN) + (sorted[Math.ceil(middle)] ?? Number.NaN)) / 2;
}

/** Does `count` items, with `parallel` of them under way at once. */
export async function inParallel(count: number, parallel: number, item: () => unknown): Promise<void> {
  let left = count;
  const work = async () => {
    while (left-- > 0) await item();
  };
  await Promise.all(Array.from({ length: parallel }, work));
}
