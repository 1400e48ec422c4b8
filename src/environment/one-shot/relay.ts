import { PassThrough } from "node:stream";
import type { SandboxProcess } from "../backend.ts";
import type { ShellOutcome } from "../driver.ts";
import { quoteAll } from "../shell/quote.ts";
import { emptyState } from "../shell/state.ts";
import type { JobRequest } from "./job.ts";

/** A process with a two-way channel, on a backend that has none: its input is fed, and its output fetched, by calls. */
export function relayedProcess(
  run: (request: JobRequest) => Promise<ShellOutcome>,
  argv: readonly string[],
  cwd: string,
): SandboxProcess {
  const streams = { stdin: new PassThrough(), stdout: new PassThrough(), stderr: new PassThrough() };
  const stop = new AbortController();
  run({
    command: `exec ${quoteAll(argv)}`,
    state: emptyState(cwd),
    inherit: true,
    pace: "prompt",
    stdin: streams.stdin.iterator({ destroyOnReturn: false }),
    signal: stop.signal,
    onOutput: (stream, chunk) => new Promise((resolve) => streams[stream].write(chunk, () => resolve())),
  }).then(
    () => streams.stdout.end(),
    (error: Error) => streams.stdout.destroy(error),
  );
  return { ...streams, close: () => stop.abort() };
}
