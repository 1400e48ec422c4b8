import { spawnSync } from "node:child_process";
import { constants } from "node:os";

/** Runs a program to its end. If it fails, this process ends with its exit code. */
export function run(program, args, stdio = "inherit") {
  const { error, status, signal } = spawnSync(program, args, { stdio });
  if (error) throw error;
  if (status !== 0) process.exit(status ?? 128 + constants.signals[signal]);
}
