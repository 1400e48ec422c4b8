import { pipeline } from "node:stream/promises";
import { onAbort } from "../abort.ts";
import type { Sandbox, SandboxProcess } from "../backend.ts";
import { GuesthouseError, messageOf, toGuesthouseError } from "../errors.ts";
import type { Owner } from "../lifecycle.ts";
import { KiB, MiB } from "../units.ts";
import { RecordParser, type WireRecord } from "./records.ts";
import type { Header } from "./script.ts";

/** Under Modal's 65,536 characters for all the arguments, with room for a backend to quote the script again. */
const MAX_ARGUMENT_LENGTH = 60_000;
const MAX_STDIN_TEXT_LENGTH = MiB;
const KEPT_NOISE = 2 * KiB;

type Statements = Iterable<string> | AsyncIterable<string>;

/** How scripts reach the sandbox: on the stdin of `sh`, or as its argument. */
export class Transport {
  /** Whether output arrives while a process runs. */
  readonly live: boolean;
  /** The longest script that one backend call may carry. */
  readonly maxLength: number;
  /** How much data one statement may carry. */
  readonly pieceBytes: number;
  readonly #sandbox: Sandbox;
  readonly #piped: boolean;

  constructor({ backend, options }: Owner, sandbox: Sandbox) {
    this.#sandbox = sandbox;
    this.live = backend.channel !== "none";
    this.#piped = backend.stdin === "piped" && !("stdinMode" in options && options.stdinMode === "heredoc");
    const maxOnStdin = this.live ? Number.POSITIVE_INFINITY : MAX_STDIN_TEXT_LENGTH;
    this.maxLength = this.#piped ? maxOnStdin : MAX_ARGUMENT_LENGTH;
    this.pieceBytes = this.#piped ? 192 * KiB : 6 * KiB;
  }

  /** Makes one backend call. Everything is shell text, so it does not matter how far the shell reads ahead. */
  async start(header: Header, statements: Statements, signal: AbortSignal): Promise<Reply> {
    async function* script(): AsyncGenerator<string> {
      yield header.text;
      yield* statements;
    }
    if (!this.#piped) {
      let text = "";
      for await (const statement of script()) text += statement;
      return this.open(["sh", "-c", text], header, signal);
    }
    const reply = await this.open(["sh"], header, signal);
    reply.write(script());
    return reply;
  }

  async open(argv: string[], { marker }: Header, signal: AbortSignal): Promise<Reply> {
    try {
      signal.throwIfAborted();
      return new Reply(await this.#sandbox.startProcess(argv, signal), marker, signal);
    } catch (error) {
      throw toGuesthouseError(error, "backend_error", "The backend could not start a process");
    }
  }

  /** Runs statements that end by saying `end`, in one backend call. */
  async perform(header: Header, statements: Statements, signal: AbortSignal): Promise<void> {
    const reply = await this.start(header, statements, signal);
    for await (const { kind } of reply.records()) if (kind === "end") return;
  }

  /** Sends statements in as few calls as they fit in, and returns those that fit in one more beside `last`. */
  async sendAllButLast(
    short: Header,
    statements: Iterable<string>,
    lastLength: number,
    signal: AbortSignal,
  ): Promise<Iterable<string>> {
    if (this.maxLength === Number.POSITIVE_INFINITY) return statements;
    let batch = "";
    const flush = async () => {
      await this.perform(short, [batch, FINISH], signal);
      batch = "";
    };
    for (const statement of statements) {
      if (short.text.length + batch.length + statement.length + FINISH.length > this.maxLength) await flush();
      batch += statement;
    }
    if (batch.length + lastLength > this.maxLength) await flush();
    return [batch];
  }
}

/** Ends a script by `exit`, since some transports cannot close stdin. */
export const FINISH = "gh_say end; exit\n";

/** What one backend call returns. */
export class Reply {
  readonly process: SandboxProcess;
  readonly marker: string;
  readonly #signal: AbortSignal;
  #stderr = "";
  #stdout = "";

  constructor(process: SandboxProcess, marker: string, signal: AbortSignal) {
    this.process = process;
    this.marker = marker;
    this.#signal = signal;
    process.stderr?.on("data", (chunk: Buffer) => this.#note(chunk.toString()));
    for (const stream of [process.stdin, process.stdout, process.stderr]) {
      stream?.on("error", (error) => this.#note(messageOf(error)));
    }
  }

  /** Writes the script to stdin, and ends it. A failure shows as a reply that stops short. */
  write(script: AsyncIterable<string>): void {
    const { stdin } = this.process;
    if (stdin) pipeline(script, stdin).catch((error: unknown) => this.#note(messageOf(error)));
    else this.process.stdout.destroy(new Error('the backend declares stdin: "piped", but gave no stdin'));
  }

  /** The caller stops at the last record that it expects, so reaching the end of the output is an error. */
  async *records(): AsyncGenerator<WireRecord, never> {
    const parser = new RecordParser(this.marker);
    const { stdout } = this.process;
    using _ = onAbort(this.#signal, () => stdout.destroy());
    let refused = false;
    let failure: unknown;
    try {
      for await (const chunk of stdout as AsyncIterable<Buffer | string>) {
        const bytes = typeof chunk === "string" ? Buffer.from(chunk) : chunk;
        this.#stdout = (this.#stdout + bytes.subarray(-KEPT_NOISE).toString()).slice(-KEPT_NOISE);
        for (const record of parser.push(bytes)) {
          if (record.kind === "refused") refused = true;
          else yield record;
        }
      }
    } catch (error) {
      failure = error;
    } finally {
      this.process.close();
    }
    throw refused ? this.#refusal() : linkBroke(failure ?? `its shell ended early${this.printed()}`);
  }

  #note(text: string): void {
    this.#stderr = (this.#stderr + text).slice(-KEPT_NOISE);
  }

  /** Only the last line, and never the script or a record, since those hold the user's values. */
  printed(): string {
    const merged = this.process.stderr ? "" : this.#stdout.replace(new RegExp(`<${this.marker}:[^>]*>?`, "g"), "");
    const lines = `${merged}\n${this.#stderr}`.split(/\r?\n/).filter((line) => /\S \S/.test(line));
    return lines.length === 0 ? "" : `: ${lines.slice(-3).join("; ")}`;
  }

  #refusal(): GuesthouseError {
    return new GuesthouseError(
      "backend_error",
      `Nothing was run, as the sandbox is not fit for the one-shot driver${this.printed()}. ` +
        "It needs the tools that busybox has, and some room in /dev/shm or /tmp.",
    );
  }
}

export function linkBroke(reason: unknown): GuesthouseError {
  return new GuesthouseError(
    "outcome_unknown",
    `The link to the sandbox broke during a call (${messageOf(reason)}). The call may or may not have taken ` +
      "effect, and was not sent again. Check its effects before you repeat it.",
    { cause: reason instanceof Error ? reason : undefined },
  );
}
