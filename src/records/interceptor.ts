import { hasCode, messageOf } from "../environment/errors.ts";
import { DEFAULT_OUTPUT_BYTES, type Ending } from "../environment/execute.ts";
import type { AnyResult, ExecuteCall, Interceptor, SpawnCall } from "../environment/interceptor.ts";
import type { Data } from "./event.ts";
import type { OpenItem, Recorder } from "./recorder.ts";

/** The outermost: it learns a call's variables before the policy quotes the command, and it is the last to close. */
export function outerInterceptor(recorder: Recorder): Interceptor {
  function learn<Call extends ExecuteCall | SpawnCall, Result>(call: Call, next: (call: Call) => Result): Result {
    if (call.options.env) recorder.secrets.remember(call.options.env);
    return next(call);
  }
  return { execute: learn, spawn: learn, close: async () => recorder.close() };
}

/** Records each effect before it is passed on, and its outcome after. */
export function recordsInterceptor(recorder: Recorder): Interceptor {
  return {
    async execute(call, next) {
      const item = recorder.begin("command", { ...describe(call), hasInput: call.options.stdin !== undefined });
      const result = await orFail(item, next(call));
      finishCommand(item, result, call.options.maxOutputBytes ?? DEFAULT_OUTPUT_BYTES);
      return result;
    },

    async spawn(call, next) {
      const item = recorder.begin("process", { ...describe(call), pty: call.options.pty ?? false });
      const finish = async (ending: Ending | null) =>
        item.finish(ending?.status ?? "ambiguous", { returncode: ending?.returncode ?? null });
      return orFail(item, next({ ...call, afterExit: [finish, ...call.afterExit] }));
    },

    async files(call, next) {
      if (call.action !== "write" && call.action !== "remove") return next(call);
      const item = recorder.begin("file", { action: call.action, path: call.path });
      const result = await orFail(item, next(call));
      item.finish("ok");
      return result;
    },

    async connect(call, next) {
      try {
        return await next(call);
      } catch (error) {
        // A connection cannot be traced to the call that made it.
        const origin = { actor: { kind: "sandbox" } };
        const data = { host: call.host, port: call.port, message: messageOf(error) };
        if (hasCode(error, "denied")) recorder.orWarn(() => recorder.note("connection", "denied", data, origin));
        throw error;
      }
    },
  };
}

function describe({ command, options: { cwd, env = {} } }: ExecuteCall | SpawnCall): Data {
  return { command, cwd, variables: Object.keys(env) };
}

function finishCommand(item: OpenItem, result: AnyResult, limit: number): void {
  const { status, returncode, cwd, truncated, outputBytes, spillPath, notice, durationMs } = result;
  const cuts = { limit: truncated ? limit : undefined, stoppedShort: status !== "exited" };
  item.finish(
    status,
    { returncode, cwdAfter: cwd, truncated, outputBytes, spillPath, notice, durationMs },
    { stdout: { text: result.stdout, ...cuts }, stderr: { text: result.stderr, ...cuts } },
  );
}

function orFail<Result>(item: OpenItem, work: Promise<Result>): Promise<Result> {
  return work.catch((error: unknown) => {
    item.fail(error);
    throw error;
  });
}
