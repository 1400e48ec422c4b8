import type { Backend, Sandbox } from "./backend.ts";
import { connectDriver } from "./connect.ts";
import type { Driver } from "./driver.ts";
import { GuesthouseError, hasCode, messageOf, toGuesthouseError } from "./errors.ts";
import type { CommonOptions } from "./options.ts";
import { readInitialState } from "./shell/startup.ts";
import type { ShellState } from "./shell/state.ts";

/** What the lifecycle and the drivers know of the environment that they serve. */
export interface Owner {
  readonly id: string;
  readonly backend: Backend;
  readonly options: CommonOptions;
  warn(message: string): void;
}

/** A live sandbox. The host holds the shell state, so that it outlasts a broken link. */
export interface Session {
  readonly sandbox: Sandbox;
  driver: Driver;
  state: ShellState;
}

/** Starts a sandbox once, reconnects to it when the link has broken, and ends it. */
export class Lifecycle {
  readonly #owner: Owner;
  readonly #open: (signal: AbortSignal) => Promise<Sandbox>;
  readonly #closing = new AbortController();
  #session: Session | undefined;
  #connecting: Promise<Session> | undefined;
  #keepAlive: NodeJS.Timeout | undefined;

  constructor(owner: Owner, open: (signal: AbortSignal) => Promise<Sandbox>) {
    this.#owner = owner;
    this.#open = open;
  }

  /** The session as it last was, without starting or reconnecting. */
  get current(): Session | undefined {
    return this.#session;
  }

  async session(defaultCwd?: string): Promise<Session> {
    this.#refuseIfClosed();
    if (this.#session && !this.#session.driver.closed) return this.#session;
    this.#connecting ??= this.#connect(defaultCwd).finally(() => {
      this.#connecting = undefined;
    });
    return this.#connecting;
  }

  async close(): Promise<void> {
    this.#closing.abort();
    // A start that fails has released its sandbox, and has told its own caller why.
    await Promise.allSettled([this.#connecting]);
    if (!this.#session) return;
    try {
      await this.#closeDriver(this.#session);
    } finally {
      await this.#release(this.#session.sandbox);
    }
  }

  async #connect(defaultCwd: string | undefined): Promise<Session> {
    try {
      if (this.#session) this.#session.driver = await this.#connectDriver(this.#session.sandbox);
      else this.#session = await this.#start(defaultCwd);
    } catch (error) {
      this.#refuseIfClosed(error);
      throw toGuesthouseError(error, "start_failed", `The ${this.#owner.backend.name} backend could not start`);
    }
    this.#refuseIfClosed();
    return this.#session;
  }

  async #start(defaultCwd: string | undefined): Promise<Session> {
    const { signal } = this.#closing;
    const sandbox = await this.#open(signal);
    let driver: Driver | undefined;
    try {
      this.#startKeepAlive(sandbox);
      driver = await this.#connectDriver(sandbox);
      const cwd = this.#owner.options.cwd ?? defaultCwd ?? sandbox.cwd;
      return { sandbox, driver, state: await readInitialState(this.#owner, driver, cwd, signal) };
    } catch (error) {
      await driver?.close();
      await this.#release(sandbox).catch((failure: unknown) => this.#owner.warn(messageOf(failure)));
      throw error;
    }
  }

  #connectDriver(sandbox: Sandbox): Promise<Driver> {
    return connectDriver(this.#owner, sandbox, this.#closing.signal);
  }

  #startKeepAlive({ keepAlive }: Sandbox): void {
    if (!keepAlive) return;
    const warn = (error: unknown) => this.#owner.warn(`The sandbox could not be kept alive: ${messageOf(error)}`);
    this.#keepAlive = setInterval(() => keepAlive.renew().catch(warn), keepAlive.everyMs).unref();
  }

  /** On a lasting machine, a driver that died may have left files that only a new one can remove. */
  async #closeDriver({ sandbox, driver }: Session): Promise<void> {
    const broken = driver.closed;
    await driver.close();
    if (!broken || this.#owner.backend.isolates) return;
    try {
      const successor = await connectDriver(this.#owner, sandbox, AbortSignal.timeout(5000));
      await successor.close();
    } catch (error) {
      if (!hasCode(error, "sandbox_lost")) this.#owner.warn(`Could not reconnect to tidy up: ${messageOf(error)}`);
    }
  }

  async #release(sandbox: Sandbox): Promise<void> {
    clearInterval(this.#keepAlive);
    try {
      await (this.#owner.options.persistent && sandbox.stop ? sandbox.stop() : sandbox.destroy());
    } catch (error) {
      throw toGuesthouseError(error, "backend_error", `The sandbox ${sandbox.id} could not be ended`);
    }
  }

  #refuseIfClosed(cause?: unknown): void {
    if (!this.#closing.signal.aborted) return;
    throw new GuesthouseError("closed", "This environment has been cleaned up. Create a new one.", { cause });
  }
}
