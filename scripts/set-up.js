import { spawnSync } from "node:child_process";
import { existsSync, lstatSync, statSync } from "node:fs";
import { constants } from "node:os";
import { fileURLToPath } from "node:url";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));

/** Runs a program from the project's root. If it fails, this process ends with its exit code. */
export function run(program, args, options = {}) {
  const { error, status, signal } = spawnSync(program, args, { stdio: "inherit", ...options });
  if (error) throw error;
  if (status !== 0) process.exit(status ?? 128 + constants.signals[signal]);
}

/** Installs the dependencies if need be, and builds `dist`, so that a fresh clone needs no other step. */
export function setUp() {
  // What these print goes to stderr, which leaves stdout to the program that was asked for.
  const options = { stdio: ["ignore", 2, 2] };
  if (needsInstall()) {
    console.error("Installing the dependencies...");
    // No dependency needs its install script, and ssh2's would compile an optional addon.
    run("npm", ["ci", "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"], options);
  }
  run("npm", ["run", "--silent", "build"], options);
}

function needsInstall() {
  // npm writes this file last, so it is absent after an install that was cut short.
  const receipt = "node_modules/.package-lock.json";
  // `npm ci` would empty a folder that is shared with another checkout.
  if (lstatSync("node_modules", { throwIfNoEntry: false })?.isSymbolicLink()) return false;
  if (!existsSync(receipt) || !existsSync("node_modules/vitest")) return true;
  return statSync(receipt).mtimeMs < statSync("package-lock.json").mtimeMs;
}
