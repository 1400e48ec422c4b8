import { createHash } from "node:crypto";

// A longer hunt: FAULT_SEED=7 FAULT_ROUNDS=20 test/lab/lab run npx vitest run test/faults
const first = Number(process.env.FAULT_SEED ?? 1);
export const SEEDS = Array.from({ length: Number(process.env.FAULT_ROUNDS ?? 1) }, (_, round) => first + round);

/** Choices that depend only on `key`, so that a test gets the same ones when it is run alone. */
export function diceFor(key: string) {
  let throws = 0;
  const bytes = (outputLength: number) =>
    createHash("shake256", { outputLength }).update(`${key} ${throws++}`).digest();
  const below = (limit: number) => bytes(4).readUInt32BE() % limit;
  return { bytes, below, pick: <Item>(items: readonly Item[]) => items[below(items.length)] };
}

export type Dice = ReturnType<typeof diceFor>;
