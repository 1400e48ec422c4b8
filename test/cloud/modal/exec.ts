import type { ChildProcessWithoutNullStreams } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { Refusal } from "../support/traffic.ts";

/** A process behind Modal's command router: it outlives its streams, cannot be killed, and keeps all its output. */
export class Exec {
  readonly #child: ChildProcessWithoutNullStreams;
  readonly #outputs: { chunks: Buffer[]; ended: boolean }[];
  readonly #changes = new EventEmitter().setMaxListeners(0);
  #written = 0;

  constructor(child: ChildProcessWithoutNullStreams) {
    this.#child = child;
    this.#outputs = [child.stdout, child.stderr].map((stream) => {
      const output = { chunks: [] as Buffer[], ended: false };
      stream.on("data", (chunk) => {
        output.chunks.push(chunk);
        this.#changes.emit("change");
      });
      stream.on("close", () => {
        output.ended = true;
        this.#changes.emit("change");
      });
      return output;
    });
  }

  get running() {
    return this.#child.exitCode === null && this.#child.signalCode === null;
  }

  /** Bytes that have come before are skipped, and a gap is refused. */
  async write({ offset, data, eof }: { offset: number; data: Uint8Array; eof: boolean }) {
    const { stdin } = this.#child;
    if (!this.running) throw new Refusal(412, "the process has exited");
    if (offset > this.#written) throw new Refusal(400, `offset ${offset} is past ${this.#written}`);
    const fresh = data.subarray(this.#written - offset);
    this.#written += fresh.length;
    if (fresh.length > 0) await new Promise((resolve) => stdin.write(fresh, resolve));
    if (eof) stdin.end();
  }

  async *read(descriptor: number, offset: number, signal: AbortSignal) {
    const output = this.#outputs[descriptor];
    if (!output) throw new Refusal(400, "no such descriptor");
    for (let index = 0, skip = offset; ; ) {
      if (signal.aborted) throw new Refusal(503, "the stream was dropped");
      const chunk = output.chunks[index];
      if (chunk) {
        if (skip < chunk.length) yield { data: chunk.subarray(skip) };
        skip = Math.max(0, skip - chunk.length);
        index++;
      } else if (output.ended) return;
      else await Promise.allSettled([once(this.#changes, "change", { signal })]);
    }
  }
}
