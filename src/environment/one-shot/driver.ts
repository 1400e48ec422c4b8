import { setMaxListeners } from "node:events";
import { after, onAbort } from "../abort.ts";
import type { Sandbox } from "../backend.ts";
import type { Driver, DriverFiles, ShellOutcome, Target } from "../driver.ts";
import { GuesthouseError, hasCode, messageOf } from "../errors.ts";
import type { Owner } from "../lifecycle.ts";
import { NoPythonError } from "../resident/boot.ts";
import type { Connection } from "../resident/connection.ts";
import { ResidentDriver } from "../resident/driver.ts";
import { protocolError } from "../resident/frames.ts";
import { quote, quoteAll } from "../shell/quote.ts";
import { oneShotFiles } from "./files.ts";
import { Job, type JobContext, type JobRequest } from "./job.ts";
import { Lifeline } from "./lifeline.ts";
import type { WireRecord } from "./records.ts";
import { relayedProcess } from "./relay.ts";
import { header } from "./script.ts";
import { parseHello, type Site, Tags } from "./site.ts";
import { Spills } from "./spills.ts";
import { type Reply, Transport } from "./transport.ts";

const HELLO_TIMEOUT_MS = 60_000;
const CLOSE_TIMEOUT_MS = 30_000;
const PYTHONS = [
  "python3",
  "python",
  ...[14, 13, 12, 11, 10, 9, 8].map((minor) => `python3.${minor}`),
  "/usr/bin/python3",
];

interface Greeting {
  site: Site;
  reply: Reply;
  records: AsyncGenerator<WireRecord>;
}

/** Runs each command through a backend call of its own, and needs only a POSIX shell in the sandbox. */
export class OneShotDriver implements Driver {
  readonly kind = "one-shot";
  readonly target: Target;
  readonly files: DriverFiles;
  readonly #owner: Owner;
  readonly #sandbox: Sandbox;
  readonly #context: JobContext;
  readonly #lifeline: Lifeline | undefined;
  readonly #broken = new AbortController();
  readonly #closing = new AbortController();
  readonly #running = new Set<Promise<ShellOutcome>>();
  #resident: Promise<ResidentDriver> | undefined;
  #closed: Promise<void> | undefined;

  private constructor(owner: Owner, sandbox: Sandbox, transport: Transport, tags: Tags, greeting: Greeting) {
    const { site, reply, records } = greeting;
    const [broken, closing] = [this.#broken.signal, this.#closing.signal];
    setMaxListeners(0, broken, closing);
    this.#owner = owner;
    this.#sandbox = sandbox;
    this.#context = { transport, site, tags, spills: new Spills(), broken, closing };
    this.target = site.target;
    this.files = oneShotFiles((request) => this.run(request), site.disk);
    const watcher = { isBusy: () => this.#running.size > 0, onBreak: (error: unknown) => this.#broken.abort(error) };
    if (transport.live) this.#lifeline = new Lifeline(reply, records, owner.options, watcher);
    else reply.process.close();
  }

  static async connect(owner: Owner, sandbox: Sandbox, signal: AbortSignal): Promise<OneShotDriver> {
    const transport = new Transport(owner, sandbox);
    const tags = new Tags(owner.id);
    return new OneShotDriver(owner, sandbox, transport, tags, await greet(owner, sandbox, transport, tags, signal));
  }

  get closed(): boolean {
    return this.#closing.signal.aborted || this.#broken.signal.aborted;
  }

  async run(request: JobRequest): Promise<ShellOutcome> {
    if (this.closed) {
      const message = "The link to the sandbox is closed, so nothing was sent. Try again.";
      throw new GuesthouseError("backend_error", message, { retryable: true });
    }
    const outcome = new Job(this.#context, request).run();
    this.#running.add(outcome);
    try {
      return await outcome;
    } finally {
      this.#running.delete(outcome);
    }
  }

  async resident(): Promise<Connection> {
    if (!this.target.python) throw new NoPythonError(this.#owner.options.python);
    const previous = this.#resident;
    const [settled] = await Promise.allSettled([previous]);
    if (settled.status === "fulfilled" && settled.value?.closed === false) return settled.value.resident();
    if (this.#resident === previous || !this.#resident) this.#resident = this.#connectResident();
    return (await this.#resident).resident();
  }

  close(): Promise<void> {
    this.#closed ??= this.#close();
    return this.#closed;
  }

  #connectResident(): Promise<ResidentDriver> {
    const { id, backend, options } = this.#owner;
    const { live } = this.#context.transport;
    const owner: Owner = {
      id,
      backend: live ? backend : { ...backend, channel: "bytes" },
      options,
      warn: (message) => this.#owner.warn(message),
    };
    // The sandbox's disposable folders are not the resident's to remove.
    const sandbox: Sandbox = {
      id: this.#sandbox.id,
      destroy: () => Promise.resolve(),
      startProcess: async (argv, signal) =>
        live ? this.#sandbox.startProcess(argv, signal) : relayedProcess((request) => this.run(request), argv, "/"),
    };
    return ResidentDriver.connect(owner, sandbox, this.#closing.signal);
  }

  async #close(): Promise<void> {
    const [resident] = await Promise.allSettled([this.#resident]);
    if (resident.status === "fulfilled") await resident.value?.close();
    this.#closing.abort();
    await Promise.allSettled(this.#running);
    if (this.#lifeline) return this.#lifeline.close();
    const { transport, site, tags } = this.#context;
    const start = header(
      { ...tags.variables, limit: site.limit, disk: site.disk, memory: site.memory },
      "tree",
      "life",
    );
    try {
      await transport.perform(
        start,
        [`gh_close ${disposable(this.#sandbox)}; exit\n`],
        AbortSignal.timeout(CLOSE_TIMEOUT_MS),
      );
    } catch (error) {
      if (!hasCode(error, "sandbox_lost")) this.#owner.warn(`Could not tidy up the sandbox: ${messageOf(error)}`);
    }
  }
}

/** The first call. Where there is a channel, its shell stays as the lifeline. */
async function greet(
  owner: Owner,
  sandbox: Sandbox,
  transport: Transport,
  tags: Tags,
  signal: AbortSignal,
): Promise<Greeting> {
  const { python, silenceGraceMs } = owner.options;
  const variables = { ...tags.variables, name: `.guesthouse-${owner.id}`, check_seconds: silenceGraceMs / 8000 };
  const start = header(variables, "tree", "life");
  const stay = transport.live ? `gh_lifeline ${disposable(sandbox)}` : "exit";
  const script = `{ gh_hello ${quoteAll(python ? [python] : PYTHONS)}; ${stay}; }\n`;
  const stop = new AbortController();
  using _cancel = onAbort(signal, () => stop.abort());
  using _timeout = after(HELLO_TIMEOUT_MS, () => stop.abort());
  const reply = transport.live
    ? await transport.open(["sh"], start, stop.signal)
    : await transport.start(start, [script], stop.signal);
  if (transport.live) reply.process.stdin?.write(start.text + script);
  try {
    const records = reply.records();
    const { value } = await records.next();
    if (value.kind !== "hello") throw protocolError(`a record of the kind ${value.kind}`);
    return { site: parseHello(value.payload), reply, records };
  } catch (error) {
    reply.process.close();
    if (!hasCode(error, "outcome_unknown"))
      throw new GuesthouseError("start_failed", messageOf(error), { cause: error });
    const why = stop.signal.aborted ? "it did not answer" : `its shell ended${reply.printed()}`;
    throw new GuesthouseError("start_failed", `The sandbox did not start, as ${why}. Check that \`sh\` runs there.`);
  }
}

function disposable({ disposableFolders = [] }: Sandbox): string {
  return disposableFolders
    .map((folder) => (folder.startsWith("~/") ? `~/${quote(folder.slice(2))}` : quote(folder)))
    .join(" ");
}
