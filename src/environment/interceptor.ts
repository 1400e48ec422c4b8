import type { Duplex } from "node:stream";
import type { Ending, ExecuteOptions, ExecuteResult } from "./execute.ts";
import type { FileCall } from "./files.ts";
import type { SpawnOptions } from "./live/options.ts";
import type { LiveProcess } from "./live/process.ts";

export interface ExecuteCall {
  command: string;
  options: ExecuteOptions;
}

export interface SpawnCall {
  command: string;
  options: SpawnOptions;
  /** Run in order once the process has ended, with null if it was lost. `wait()` waits for them too. */
  afterExit: readonly ((ending: Ending | null) => Promise<void>)[];
}

/** A connection that the sandbox wants the host to make, under an allow-list. A refusal is the error `denied`. */
export interface ConnectCall {
  host: string;
  port: number;
}

/**
 * Wraps an environment's calls: this is where sync, policy and records plug in. The first one attached is the
 * outermost. Each may refuse a call by throwing, change it before passing it on, or act on its result.
 */
export interface Interceptor {
  execute?(call: ExecuteCall, next: (call: ExecuteCall) => Promise<AnyResult>): Promise<AnyResult>;
  spawn?(call: SpawnCall, next: (call: SpawnCall) => Promise<LiveProcess>): Promise<LiveProcess>;
  connect?(call: ConnectCall, next: (call: ConnectCall) => Promise<Duplex>): Promise<Duplex>;
  files?<Result>(call: FileCall, next: (call: FileCall) => Promise<Result>): Promise<Result>;
  /** Runs once at `cleanup()`, innermost first, before the sandbox ends. */
  close?(): Promise<void>;
}

export type AnyResult = ExecuteResult<string | Buffer>;

type Step<Call, Result> = (call: Call) => Promise<Result>;
type Wrapper<Call, Result> = (call: Call, next: Step<Call, Result>) => Promise<Result>;

/** Builds the function that takes a call through `wrappers`, in order, and then to `last`. */
export function chain<Call, Result>(
  wrappers: readonly (Wrapper<Call, Result> | undefined)[],
  last: Step<Call, Result>,
): Step<Call, Result> {
  return wrappers.reduceRight<Step<Call, Result>>((next, wrap) => (wrap ? (call) => wrap(call, next) : next), last);
}
