import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";

export const cliPath = fileURLToPath(new URL("../../dist/src/cli/main.js", import.meta.url));

/** A folder that holds these files until the test ends. */
export function project(files: Record<string, string | Uint8Array> = {}) {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "guesthouse-project-")));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return folder;
}

export interface CliOptions {
  cwd: string;
  env?: NodeJS.ProcessEnv;
}

/** Starts the built command line, with its stdin open and its output unread. */
export function startCli(args: string[], { cwd, env }: CliOptions) {
  const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith("TERMINAL_"));
  const child = spawn(process.execPath, [cliPath, ...args], { cwd, env: { ...Object.fromEntries(inherited), ...env } });
  onTestFinished(() => void child.kill("SIGKILL"));
  const exited = once(child, "exit").then(([code]) => code as number | null);
  return { child, exited };
}

/** Runs the built command line to its end. Without `input`, its stdin stays open and idle. */
export async function cli(args: string[], options: CliOptions & { input?: string | Uint8Array }) {
  const { child, exited } = startCli(args, options);
  if (options.input !== undefined) child.stdin.end(options.input);
  const [out, err, code] = await Promise.all([child.stdout.toArray(), child.stderr.toArray(), exited]);
  const bytes = Buffer.concat(out);
  return { code, bytes, stdout: bytes.toString(), stderr: Buffer.concat(err).toString() };
}
