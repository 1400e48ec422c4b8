import { setTimeout as sleep } from "node:timers/promises";
import { abortable, onAbort } from "../abort.ts";
import type { ShellOutcome, ShellRequest } from "../driver.ts";
import { GuesthouseError, hasCode } from "../errors.ts";
import { protocolError } from "../resident/frames.ts";
import { MAX_STATE_BYTES, parseState } from "../shell/parse-state.ts";
import { callScript, preludeScript } from "../shell/script.ts";
import type { ShellState } from "../shell/state.ts";
import { MiB } from "../units.ts";
import { feed } from "./feed.ts";
import type { WireRecord } from "./records.ts";
import { header, heredocs, type Variables } from "./script.ts";
import type { Site, Tags } from "./site.ts";
import type { Spills } from "./spills.ts";
import { MAX_SPILL_BYTES } from "./spills.ts";
import { linkBroke, type Reply, type Transport } from "./transport.ts";

/** Input that is in memory travels with its command up to this size. More is streamed, and takes no room. */
const MAX_STAGED_INPUT_BYTES = 4 * MiB;
/** Past this, a job's files go to the disk, and past half of it a budget's two ends are not held there. */
const MAX_BYTES_IN_MEMORY = 4 * MiB;
const PAGE_BYTES = 4 * MiB;
const CANCEL_TRIES = 4;
const CANCEL_WAIT_MS = 5000;

/** What the jobs of one driver share. */
export interface JobContext {
  transport: Transport;
  site: Site;
  tags: Tags;
  spills: Spills;
  /** Aborts, with the error to throw, when the link has broken. */
  broken: AbortSignal;
  /** Aborts when the driver is closed, which cancels every job. */
  closing: AbortSignal;
}

export interface JobRequest extends ShellRequest {
  /** `bulk` waits for large chunks. `prompt` makes a backend call for each one, where output cannot stream. */
  pace?: "bulk" | "prompt";
}

const NOT_RUN = { returncode: 130, state: null, spillPath: null, skippedBytes: 0, outOfMemory: false };

/** One command, from its script to its outcome. shell/one-shot-job.sh is the other half. */
export class Job {
  readonly #context: JobContext;
  readonly #request: JobRequest;
  readonly #files: Record<string, readonly Uint8Array[]>;
  readonly #variables: Variables;
  readonly #spillPath: string;
  readonly #isStreamed: boolean;
  /** Aborts when the command should stop. */
  readonly #stop = new AbortController();
  /** Aborts when the host stops listening. */
  readonly #over = new AbortController();
  #failure: { error: unknown } | undefined;
  #state: ShellState | null = null;

  constructor(context: JobContext, request: JobRequest) {
    this.#context = context;
    this.#request = request;
    const { site, tags } = context;
    const { stdin = [] } = request;
    const staged = Array.isArray(stdin) && sizeOf(stdin) <= MAX_STAGED_INPUT_BYTES ? stdin : undefined;
    this.#isStreamed = !staged;
    this.#files = {
      prelude: [Buffer.from(preludeScript(request.state.functions), "latin1")],
      script: [Buffer.from(callScript(request, site.target.shell), "latin1")],
      stdin: staged ?? [],
    };
    const tag = tags.nextJob();
    const folder = sizeOf(Object.values(this.#files).flat()) > MAX_BYTES_IN_MEMORY ? site.disk : site.memory;
    this.#variables = { ...tags.variables, limit: site.limit, job: `${folder}/${tag}`, job_tag: tag };
    this.#spillPath = `${site.disk}/output-${tag}`;
  }

  async run(): Promise<ShellOutcome> {
    const { broken, closing } = this.#context;
    using _cancel = onAbort(this.#request.signal, () => this.#stop.abort());
    using _close = onAbort(closing, () => this.#stop.abort());
    using _break = onAbort(broken, () => this.#giveUp(broken.reason));
    let cancelling: Promise<void> | undefined;
    let outcome: Omit<ShellOutcome, "interrupted"> = NOT_RUN;
    try {
      const start = await this.#stage();
      using _ = onAbort(start && this.#stop.signal, () => {
        cancelling = this.#cancel();
      });
      if (start) outcome = await this.#follow(start).catch((error: unknown) => this.#abandon(error) ?? NOT_RUN);
    } finally {
      this.#over.abort();
      await cancelling;
    }
    if (this.#failure) throw this.#failure.error;
    return { ...outcome, interrupted: this.#stop.signal.aborted };
  }

  /** Sends ahead whatever does not fit in one call. Returns the function that makes the last call, unless stopped. */
  async #stage(): Promise<(() => Promise<Reply>) | undefined> {
    const { transport } = this.#context;
    const last = header({ ...this.#variables, ...this.#settings() }, "job", "budget");
    last.text += "gh_make_job\n";
    const ahead = header(this.#variables);
    ahead.text += "gh_make_job\n";
    const run = "{ gh_run; exit; }\n";
    const files = this.#files;
    function* pieces(): Generator<string> {
      for (const [name, chunks] of Object.entries(files)) {
        for (const chunk of chunks) yield* heredocs(`gh_stage ${name}`, chunk, transport.pieceBytes);
      }
    }
    try {
      const rest = await transport.sendAllButLast(ahead, pieces(), last.text.length + run.length, this.#stop.signal);
      const statements = function* () {
        yield* rest;
        yield run;
      };
      return this.#stop.signal.aborted ? undefined : () => transport.start(last, statements(), this.#over.signal);
    } catch (error) {
      if (this.#stop.signal.aborted) return undefined;
      if (!hasCode(error, "outcome_unknown")) throw error;
      const message = "The link to the sandbox broke before the command was started. Try again.";
      throw new GuesthouseError("backend_error", message, { cause: error, retryable: true });
    }
  }

  #settings(): Variables {
    const { site, transport } = this.#context;
    const { budget, inherit = false, pace } = this.#request;
    const maySkip = budget !== undefined && !budget.live && budget.bytes <= MAX_BYTES_IN_MEMORY / 2;
    return {
      shell: site.shellPath,
      inherit,
      input: this.#isStreamed ? "stream" : "file",
      budget: budget?.bytes ?? "",
      may_skip: maySkip,
      spill: this.#spillPath,
      max_spill: MAX_SPILL_BYTES,
      max_state: MAX_STATE_BYTES,
      memory_events: site.memoryEvents,
      reads: pace === "bulk" ? 32 : 1,
      page_bytes: transport.live ? 0 : pace === "prompt" ? 1 : PAGE_BYTES,
      page_seconds: budget?.live ? 1 : "",
    };
  }

  async #follow(start: () => Promise<Reply>): Promise<Omit<ShellOutcome, "interrupted">> {
    let reply = await start();
    const marker = reply.marker;
    for (;;) {
      const { kind, numbers } = await this.#readPage(reply);
      if (kind === "end") return this.#outcome(numbers);
      const next = header(this.#variables);
      const script = [`cat "$gh_job/page${numbers[0]}"; exit\n`];
      reply = await this.#context.transport.start({ ...next, marker }, script, this.#over.signal).catch((error) => {
        throw linkBroke(error);
      });
    }
  }

  async #readPage(reply: Reply): Promise<WireRecord> {
    for await (const record of reply.records()) {
      const { kind, payload } = record;
      if (kind === "end" || kind === "more") return record;
      if (kind === "out1" || kind === "out2") await this.#deliver(kind === "out1" ? "stdout" : "stderr", payload);
      else if (kind === "state") this.#state = withoutTag(parseState(payload));
      else if (kind === "started") this.#feed();
      else if (kind === "lost") this.#fail(linkBroke("the driver's folder in the sandbox was removed, or is full"));
      else throw protocolError(`a record of the kind ${kind}`);
    }
    throw protocolError("no outcome");
  }

  /** No listener can hold back a command that has been told to stop. */
  async #deliver(stream: "stdout" | "stderr", chunk: Buffer): Promise<void> {
    if (this.#failure) return;
    const handOver = async () => this.#request.onOutput?.(stream, chunk);
    await Promise.allSettled([
      abortable(
        handOver().catch((error: unknown) => this.#fail(error)),
        this.#stop.signal,
      ),
    ]);
  }

  #feed(): void {
    const { signal } = this.#over;
    feed(this.#context.transport, header(this.#variables), this.#request.stdin ?? [], signal).catch((error) => {
      if (!signal.aborted && !this.#stop.signal.aborted) this.#fail(error);
    });
  }

  #outcome([returncode = -1, skippedBytes = 0, spilledBytes = 0, memoryKills = 0]: number[]) {
    if (returncode < 0 || returncode > 255) throw protocolError("an exit code that is out of range");
    this.#over.abort();
    if (spilledBytes > 0) this.#context.spills.add(this.#spillPath, spilledBytes);
    const spillPath = spilledBytes > 0 ? this.#spillPath : null;
    return {
      returncode,
      state: this.#state,
      spillPath,
      skippedBytes,
      outOfMemory: returncode !== 0 && memoryKills > 0,
    };
  }

  /** Ends the tree by a call of its own, since letting go of a process does not stop it on every backend. */
  async #cancel(): Promise<void> {
    const { transport, broken } = this.#context;
    let reason: unknown = "the sandbox ignored a cancel";
    for (let tries = 0; tries < CANCEL_TRIES && !broken.aborted; tries++) {
      const signal = AbortSignal.any([broken, AbortSignal.timeout(3 * CANCEL_WAIT_MS)]);
      await transport.perform(header(this.#variables, "tree"), ["gh_cancel; exit\n"], signal).catch((error) => {
        reason = error;
      });
      await Promise.allSettled([sleep(CANCEL_WAIT_MS, undefined, { signal: this.#over.signal })]);
      if (this.#over.signal.aborted) return;
    }
    this.#giveUp(linkBroke(reason));
  }

  /** Stops the command, and throws `error` once it has ended. */
  #fail(error: unknown): void {
    this.#failure ??= { error };
    this.#stop.abort();
  }

  #abandon(error: unknown): undefined {
    this.#fail(error);
  }

  #giveUp(error: unknown): void {
    this.#fail(error);
    this.#over.abort();
  }
}

function sizeOf(chunks: readonly Uint8Array[]): number {
  return chunks.reduce((sum, chunk) => sum + chunk.length, 0);
}

function withoutTag(state: ShellState | null): ShellState | null {
  return state && { ...state, variables: new Map([...state.variables].filter(([name]) => name !== "__gh_tag")) };
}
