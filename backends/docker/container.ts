import type Docker from "dockerode";
import { abortable, after, deferred } from "../../src/environment/abort.ts";
import type { Sandbox } from "../../src/environment/backend.ts";
import { GuesthouseError, hasCode } from "../../src/environment/errors.ts";
import { deadline, engineSaid, hasStatus, REQUEST_TIMEOUT_MS, unless } from "./engine.ts";
import { splitStreams } from "./streams.ts";

export type ExecSettings = Pick<Docker.ExecCreateOptions, "User" | "Env">;

/** Starts each process as an exec. */
export function processStarter(container: Docker.Container, settings: ExecSettings): Sandbox["startProcess"] {
  return async (argv, signal) => {
    try {
      const streams = { AttachStdin: true, AttachStdout: true, AttachStderr: true };
      const exec = await abortable(container.exec({ ...settings, ...streams, Cmd: [...argv], ...deadline() }), signal);
      return splitStreams(
        await hijack((abortSignal) => exec.start({ hijack: true, stdin: true, abortSignal }), signal),
      );
    } catch (error) {
      throw signal.aborted ? error : await explainFailedExec(container, error);
    }
  };
}

/** Lets `signal` and a deadline abort the request, but not the connection that it turns into. */
export async function hijack<Link>(
  request: (signal: AbortSignal) => Promise<Link>,
  signal: AbortSignal,
): Promise<Link> {
  const giveUp = new AbortController();
  const late = deferred<never>();
  using _ = after(REQUEST_TIMEOUT_MS, () => late.reject(new Error(`no answer in ${REQUEST_TIMEOUT_MS / 1000} s`)));
  try {
    return await abortable(Promise.race([request(giveUp.signal), late.promise]), signal);
  } catch (error) {
    giveUp.abort();
    throw error;
  }
}

async function explainFailedExec(container: Docker.Container, cause: unknown): Promise<GuesthouseError> {
  // A paused or restarting container answers 409 too, and is not lost.
  if (hasStatus(cause, 404, 409, 500) && !(await inspect(container))?.State.Running) return lost(container, cause);
  const message = `The engine could not start a process in ${container.id.slice(0, 12)}: ${engineSaid(cause)}.`;
  return new GuesthouseError("backend_error", message, { cause, retryable: true });
}

export function lost({ id }: Docker.Container, cause?: unknown): GuesthouseError {
  const message = `The container ${id.slice(0, 12)} has stopped or been removed. Create a new environment.`;
  return new GuesthouseError("sandbox_lost", message, { cause });
}

/** Undefined if there is no such container. */
export function inspect(container: Docker.Container): Promise<Docker.ContainerInspectInfo | undefined> {
  return unless(container.inspect(deadline()), 404);
}

/** Returns once it has stopped. */
export async function stopContainer(container: Docker.Container): Promise<void> {
  await unless(container.stop({ t: 0, ...deadline() }), 304, 404);
}

/** Returns once it is gone, with its anonymous volumes. To ask twice does no harm, so a cut request is made again. */
export function removeContainer(container: Docker.Container): Promise<void> {
  return remove(container).catch((error: unknown) =>
    hasCode(error, "ECONNRESET", "EPIPE") ? remove(container) : Promise.reject(error),
  );
}

async function remove(container: Docker.Container): Promise<void> {
  try {
    await unless(container.remove({ force: true, v: true, ...deadline() }), 404);
  } catch (error) {
    if (!hasStatus(error, 409)) throw error;
    // The engine is already removing it.
    await unless(container.wait({ condition: "removed", ...deadline() }), 404);
  }
}
