import type { ExecuteOptions, ExecuteResult } from "./execute.ts";
import type { FileCall } from "./files.ts";

export interface ExecuteCall {
  command: string;
  options: ExecuteOptions;
}

/**
 * Wraps an environment's calls: this is where sync, policy and records plug in. The first one attached is the
 * outermost. Each may refuse a call by throwing, change it before passing it on, or act on its result.
 */
export interface Interceptor {
  execute?(call: ExecuteCall, next: (call: ExecuteCall) => Promise<AnyResult>): Promise<AnyResult>;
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
