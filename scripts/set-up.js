// Installs the dependencies if need be, and builds `dist`, so that a fresh clone needs no other step.
import { existsSync, lstatSync, statSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { run } from "./run.js";

// This leaves stdout to the program that was asked for.
const TO_STDERR = ["ignore", 2, 2];
// npm writes this file last, so it is absent after an install that was cut short.
const RECEIPT = "node_modules/.package-lock.json";

function needsInstall() {
  // `npm ci` would empty a folder that is shared with another checkout.
  if (lstatSync("node_modules", { throwIfNoEntry: false })?.isSymbolicLink()) return false;
  if (!existsSync(RECEIPT) || !existsSync("node_modules/vitest")) return true;
  return statSync(RECEIPT).mtimeMs < statSync("package-lock.json").mtimeMs;
}

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
if (needsInstall()) {
  console.error("Installing the dependencies...");
  // No dependency needs its install script, and ssh2's would spend a while compiling optional addons.
  run("npm", ["ci", "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"], TO_STDERR);
}
run("npm", ["run", "--silent", "build"], TO_STDERR);
