import { readdirSync, readFileSync } from "node:fs";
import { readdir, symlink } from "node:fs/promises";
import { join } from "node:path";
import { inject, onTestFinished, vi } from "vitest";
import { temporaryFolder } from "../support/processes.ts";

/** Pyodide's image costs as much as several Guests, so the files of one test run keep it in one cache. */
export function shareImage() {
  process.env.XDG_CACHE_HOME = join(inject("homes"), "wasm-cache");
}

/** A folder to use as the PATH, with the system's programs less those that match. */
export async function pathWithout(pattern: RegExp) {
  const folder = await temporaryFolder();
  const programs = new Map();
  for (const bin of ["/usr/bin", "/bin"]) for (const name of await readdir(bin)) programs.set(name, join(bin, name));
  const kept = [...programs].filter(([name]) => !pattern.test(name));
  await Promise.all(kept.map(([name, path]) => symlink(path, join(folder, name))));
  return folder;
}

export function setVariable(name: string, value: string) {
  vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
}

/** The live processes whose arguments name this folder, on Linux. */
export function processesNaming(folder: string) {
  return readdirSync("/proc")
    .filter((name) => /^\d+$/.test(name))
    .flatMap((pid) => {
      try {
        const argv = readFileSync(`/proc/${pid}/cmdline`, "utf8").split("\0");
        return argv.some((argument) => argument.includes(`${folder}/`)) ? [{ pid: Number(pid), argv }] : [];
      } catch (error) {
        if (error.code === "ENOENT" || error.code === "ESRCH") return [];
        throw error;
      }
    });
}
