import { appendFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { temporaryFolder } from "./processes.ts";

/** A stand-in for srun. Its job stays queued until `onProgress` has been told so. */
export async function queueingLauncher() {
  const path = join(await temporaryFolder(), "log");
  const script = 'echo "job queued" >&2; until [ -s "$0" ]; do sleep 0.05; done; echo started >> "$0"; exec "$@"';
  return {
    launcher: ["sh", "-c", script, path],
    onProgress: ({ message }) => appendFileSync(path, `${message}\n`),
    log: () => readFileSync(path, "utf8"),
  };
}
