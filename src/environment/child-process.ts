import { spawn } from "node:child_process";
import { once } from "node:events";
import type { SandboxProcess } from "./backend.ts";
import { toGuesthouseError } from "./errors.ts";

/** Starts a program on the host, for the backends that reach their sandbox through one. */
export async function startChildProcess(
  [program = "", ...args]: readonly string[],
  options: { env: NodeJS.ProcessEnv; cwd?: string },
): Promise<SandboxProcess> {
  // In a session of its own, so that Ctrl-C on the host's terminal cancels a call and does not break the link.
  const child = spawn(program, args, { ...options, detached: true });
  try {
    await once(child, "spawn");
  } catch (error) {
    throw toGuesthouseError(error, "start_failed", `Could not start ${program}. Check that it is installed`);
  }
  const { stdin, stdout, stderr } = child;
  return {
    stdin,
    stdout,
    stderr,
    close() {
      for (const stream of [stdin, stdout, stderr]) stream.destroy();
      child.kill();
      child.unref();
    },
  };
}
