import assert from "node:assert/strict";
import type { Contender, lab } from "../harness.ts";

/** One way to run commands somewhere, once it is open. */
export interface Shell extends AsyncDisposable {
  /** Returns the command's stdout. */
  run(command: string): Promise<string>;
}

export type SshServer = typeof lab.ssh;

export function echoOn(shell: Pick<Shell, "run">): Contender {
  // node-ssh trims what it returns.
  return { run: async () => assert.equal((await shell.run("echo hi")).trimEnd(), "hi") };
}
