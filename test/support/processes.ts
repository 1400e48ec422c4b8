import { readFileSync } from "node:fs";
import { mkdtemp, realpath, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";

/** Whether a process on this machine still runs. A zombie does not. */
export function isRunning(pid: number) {
  try {
    process.kill(pid, 0);
    return process.platform !== "linux" || !/^State:\tZ/m.test(readFileSync(`/proc/${pid}/status`, "utf8"));
  } catch (error) {
    if (error.code === "ESRCH" || error.code === "ENOENT") return false;
    throw error;
  }
}

/** An empty folder that is removed after the test. */
export async function temporaryFolder() {
  const folder = await realpath(await mkdtemp(join(tmpdir(), "guesthouse-test-")));
  onTestFinished(() => rm(folder, { recursive: true, force: true }));
  return folder;
}
