import { statSync } from "node:fs";
import { resolve } from "node:path";
import type { GuestOptions } from "../config/host.ts";
import type { EnvironmentOptions } from "../create.ts";
import { GuesthouseError } from "../environment/errors.ts";
import { Host } from "../host/host.ts";
import type { Disposition, RunResponse } from "../host/response.ts";
import { openCapabilities } from "../host/sources/index.ts";
import { readConfig, withEnvironment } from "./environment.ts";
import { timeoutFlag } from "./flags.ts";
import { FAILED_TO_RUN, type Invocation } from "./invocation.ts";
import { readArgument, readJsonInput } from "./json-input.ts";
import type { Terminal } from "./terminal.ts";

interface RunFlags {
  input?: string;
  workspace?: string;
  write?: boolean;
  timeout?: string;
  json?: boolean;
}

type Workspace = GuestOptions["workspace"];

const EXIT_CODES: Record<Disposition, number> = {
  completed: 0,
  guest_error: 1,
  timed_out: 124,
  not_started: FAILED_TO_RUN,
  ambiguous: FAILED_TO_RUN,
  cancelled: 130,
};

export async function run(invocation: Invocation<RunFlags>): Promise<number> {
  const { args, options, terminal } = invocation;
  const [program = ""] = args;
  if (program === "-" && options.input === "@-") {
    throw new GuesthouseError("invalid_argument", "Stdin can hold the program or its input, but not both.");
  }
  const timeoutMs = timeoutFlag(options.timeout);
  const code = await readArgument(program);
  const inputs = options.input === undefined ? undefined : await readJsonInput(options.input);
  const config = await readConfig(invocation);
  const guest = await config.guest();
  const workspace = workspaceOf(options, guest.workspace);
  const limits = { ...guest.limits, ...(timeoutMs && { timeoutMs }) };
  const sources = await config.capabilities();
  // A Guest sees only its workspace, so there is nothing to sync for.
  const { sync: _, ...withoutSync }: EnvironmentOptions & { sync?: unknown } = config.environment;

  return withEnvironment(withoutSync, terminal, async (environment) => {
    terminal.status.show({ message: "Starting the capabilities" });
    await using opened = await openCapabilities(sources, { signal: terminal.signal });
    await using host = new Host({ ...guest, environment, workspace, limits, capabilities: opened.capabilities });
    terminal.status.show({ message: `Running ${program}` });
    const response = await host.run({ code, inputs }, { signal: terminal.signal });
    terminal.status.clear();
    await (options.json ? terminal.printJson(response) : report(response, terminal));
    // A program that completed has still failed its user if its changes did not come back.
    return EXIT_CODES[response.disposition] || (response.error ? FAILED_TO_RUN : 0);
  });
}

/** A folder that is named on the command line is written to only with `--write`, whatever the config says of its own. */
function workspaceOf({ workspace, write = false }: RunFlags, configured: Workspace): Workspace {
  if (workspace === undefined) {
    if (!write) return configured;
    if (configured) return { ...configured, write };
    throw new GuesthouseError("invalid_argument", "--write needs a folder. Name it with --workspace DIR.");
  }
  if (statSync(workspace, { throwIfNoEntry: false })?.isDirectory()) return { path: resolve(workspace), write };
  throw new GuesthouseError("invalid_argument", `--workspace: there is no folder ${resolve(workspace)}.`);
}

async function report(response: RunResponse, terminal: Terminal): Promise<void> {
  const { disposition, result, stdout, stderr, error, changes } = response;
  for (const text of [stdout, stderr, error?.traceback]) {
    if (text) await terminal.write("stderr", text.endsWith("\n") ? text : `${text}\n`);
  }
  if (error && !error.traceback && disposition !== "cancelled") terminal.say(error.message);
  for (const { path, status } of changes) {
    if (status !== "applied") terminal.warn(`The change to ${JSON.stringify(path)} did not come back: ${status}.`);
  }
  if (disposition === "completed") await terminal.printJson(result);
}
