import { type Config, loadConfig } from "../config/load.ts";
import type { TrustRequest } from "../config/trust.ts";
import { createEnvironment, type EnvironmentOptions } from "../create.ts";
import type { Progress } from "../environment/backend.ts";
import type { BaseEnvironment } from "../environment/base.ts";
import type { Invocation } from "./invocation.ts";
import type { Terminal } from "./terminal.ts";

export function readConfig({ options, terminal }: Invocation): Promise<Config> {
  return loadConfig({
    path: options.config,
    env: options.env,
    onWarning: (message) => terminal.warn(message),
    confirmTrust: (request) => askForTrust(request, terminal),
  });
}

/** Starts an environment, and cleans it up however `use` ends, a signal included. */
export async function withEnvironment<Result>(
  options: EnvironmentOptions,
  terminal: Terminal,
  use: (environment: BaseEnvironment) => Promise<Result>,
): Promise<Result> {
  const { status, signal } = terminal;
  terminal.catchSignals();
  status.show({ message: `Starting the ${options.backend} backend` });
  let started = false;
  const environment = await createEnvironment(options, {
    signal,
    // After the start, what follows a finished step is the user's own work, which gets no spinner.
    onProgress: (progress) => (started && isFinished(progress) ? status.clear() : status.show(progress)),
    onWarning: (message) => terminal.warn(message),
  });
  started = true;
  status.clear();
  try {
    return await use(environment);
  } finally {
    if (!signal.aborted) status.show({ message: "Cleaning up" });
    // The work is done by now, so a failure here must not hide its outcome.
    await environment.cleanup().catch((error: unknown) => terminal.fail(error));
    status.clear();
  }
}

function isFinished({ done = 0, total }: Progress): boolean {
  return total !== undefined && done >= total;
}

async function askForTrust({ path, places }: TrustRequest, terminal: Terminal): Promise<boolean> {
  if (!process.stdin.isTTY || !process.stderr.isTTY) return false;
  terminal.say(`${path} would start a program on this machine:\n${places.map((place) => `  ${place}`).join("\n")}`);
  const { createInterface } = await import("node:readline");
  await terminal.write("stderr", "Trust this file as it now stands? [y/N] ");
  const lines = createInterface({ input: process.stdin });
  const { value: answer = "" } = await lines[Symbol.asyncIterator]().next();
  lines.close();
  // The terminal has echoed the end of the line.
  terminal.status.yieldTo("\n");
  return /^y(es)?$/i.test(answer.trim());
}
