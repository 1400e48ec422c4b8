import { GiB, MiB } from "../units.ts";

export const MAX_SPILL_BYTES = 256 * MiB;
const MAX_TOTAL_SPILL_BYTES = GiB;

/** Keeps the spill files of one driver under a total size, by giving up the oldest. */
export class Spills {
  readonly #sizes = new Map<string, number>();
  #total = 0;

  add(path: string, bytes: number): void {
    this.#sizes.set(path, bytes);
    this.#total += bytes;
  }

  /** The files that the next call should remove. */
  takeExcess(): string[] {
    const excess: string[] = [];
    for (const [path, bytes] of this.#sizes) {
      if (this.#total <= MAX_TOTAL_SPILL_BYTES) break;
      this.#sizes.delete(path);
      this.#total -= bytes;
      excess.push(path);
    }
    return excess;
  }
}
