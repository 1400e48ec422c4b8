import { onAbort } from "../src/environment/abort.ts";
import type { BaseEnvironment } from "../src/environment/base.ts";
import { closedError, GuesthouseError, hasCode, messageOf } from "../src/environment/errors.ts";
import type { Ending } from "../src/environment/execute.ts";
import type { Interceptor } from "../src/environment/interceptor.ts";
import type { FileSyncManager } from "./manager.ts";
import { teller } from "./notices.ts";
import type { SyncReport } from "./report.ts";

/** Pushes before each call and pulls after it. `onSync` hears of each push or pull that did anything. */
export function syncInterceptor(
  env: BaseEnvironment,
  sync: FileSyncManager,
  onSync?: (report: SyncReport) => void,
): Interceptor {
  const tell = teller(env, onSync);
  const pushes = new Set<AbortController>();
  let closing = false;
  let used = false;

  async function push(signal?: AbortSignal): Promise<void> {
    const stop = new AbortController();
    using _ = onAbort(signal, () => stop.abort());
    pushes.add(stop);
    try {
      if (!closing) tell(await sync.push({ signal: stop.signal }));
    } catch (error) {
      if (!closing) throw error;
    } finally {
      pushes.delete(stop);
    }
    if (closing) throw closedError();
    used = true;
  }

  async function pullAfter(what: string): Promise<void> {
    try {
      if (!closing) tell(await sync.pull());
    } catch (cause) {
      const code = hasCode(cause, "limit_exceeded") ? "limit_exceeded" : "sync_failed";
      throw new GuesthouseError(code, `${what}, but its changes are not on the host. ${messageOf(cause)}`, { cause });
    }
  }

  return {
    async execute(call, next) {
      const { signal } = call.options;
      await push(signal).catch((error: unknown) => {
        // With its signal aborted, the command does not run and gives the usual result of a cancel.
        if (!signal?.aborted) throw error;
      });
      const result = await next(call);
      if (used) await pullAfter(`The command ran and returned ${result.returncode}`);
      return result;
    },

    async spawn(call, next) {
      await push(call.options.signal);
      const pull = async (ending: Ending | null) => {
        if (ending) await pullAfter(`The process ran and returned ${ending.returncode}`);
      };
      return next({ ...call, afterExit: [pull, ...call.afterExit] });
    },

    async files(call, next) {
      await push();
      const result = await next(call);
      if (call.action === "write" || call.action === "remove") await pullAfter(`files.${call.action} took effect`);
      return result;
    },

    /** A background job may have written since the last call. */
    async close() {
      closing = true;
      for (const stop of pushes) stop.abort();
      if (!used) return;
      await sync.pull().then(tell, (error: unknown) => env.warn(`The last pull failed. ${messageOf(error)}`));
    },
  };
}
