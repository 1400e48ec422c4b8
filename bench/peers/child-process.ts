import { execFile } from "node:child_process";
import { promisify } from "node:util";
import type { Shell } from "./shell.ts";

export const childProcess: Pick<Shell, "run"> = {
  run: async (command) => (await promisify(execFile)("bash", ["-c", command])).stdout,
};
