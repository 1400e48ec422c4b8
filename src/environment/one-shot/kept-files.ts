import { GiB } from "../units.ts";

const MAX_TOTAL_SPILL_BYTES = GiB;

/** The files that outlast their call in the sandbox. */
export class KeptFiles {
  /** The path of the prelude that the sandbox is thought to have. */
  prelude: string | undefined;
  readonly #spills = new Map<string, number>();
  #spilledBytes = 0;

  addSpill(path: string, bytes: number): void {
    this.#spills.set(path, bytes);
    this.#spilledBytes += bytes;
  }

  /** The oldest spill files, as many as must go to keep the rest under their total. */
  takeExcessSpills(): string[] {
    const excess: string[] = [];
    for (const [path, bytes] of this.#spills) {
      if (this.#spilledBytes <= MAX_TOTAL_SPILL_BYTES) break;
      this.#spills.delete(path);
      this.#spilledBytes -= bytes;
      excess.push(path);
    }
    return excess;
  }
}
