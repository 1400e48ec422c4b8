/** A Run's time limit. It stands still while somebody is being asked for an approval. */
export class Clock {
  readonly #onExpiry: () => void;
  #leftMs: number;
  #since = 0;
  #holds = 1;
  #timer: NodeJS.Timeout | undefined;

  /** It begins stopped. */
  constructor(limitMs: number, onExpiry: () => void) {
    this.#leftMs = limitMs;
    this.#onExpiry = onExpiry;
  }

  start(): void {
    if (--this.#holds > 0) return;
    this.#since = performance.now();
    // A Guest that is always in the middle of a call would otherwise put the timer off for ever.
    if (this.#leftMs === 0) this.#onExpiry();
    else this.#timer = setTimeout(this.#onExpiry, this.#leftMs);
  }

  stop(): void {
    if (this.#holds++ > 0) return;
    clearTimeout(this.#timer);
    this.#leftMs = Math.max(0, this.#leftMs - (performance.now() - this.#since));
  }
}
