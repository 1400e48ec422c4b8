// The peers that only this folder's package.json names. They are imported by URL, so that the rest of the benchmark
// can be type-checked and run without them. `tsc -p bench/peers` checks them once they are installed.
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import type { Shell, SshServer } from "./shell.ts";

export const openAgentsSdk = (image: string) => open("agents-sdk.ts", image);
export const openNodeSsh = (server: SshServer) => open("node-ssh.ts", server);

const here = (path: string) => new URL(path, import.meta.url);
const loaded = new Set<string>();

async function open(file: string, where: unknown): Promise<Shell> {
  // Only the first call, which is a warm-up, pays for the check.
  if (!loaded.has(file)) installPeers();
  loaded.add(file);
  return (await import(here(file).href)).default(where);
}

export function installPeers(): void {
  if (isInstalled()) return;
  const args = ["ci", "--ignore-scripts", "--no-audit", "--no-fund", "--fetch-retries=0", "--loglevel=error"];
  if (spawnSync("npm", args, { cwd: here("."), stdio: ["ignore", 2, 2] }).status === 0) return;
  throw new Error(
    "The peers could not be installed. The lab reaches no registry, so run this outside it: " +
      "npm ci --prefix bench/peers --ignore-scripts",
  );
}

/** It compares versions, since git changes the lockfile's time, and a needless install in the lab would fail. */
function isInstalled(): boolean {
  const receipt = "node_modules/.package-lock.json";
  if (!existsSync(here(receipt))) return false;
  const read = (path: string): Record<string, { version: string; optional?: boolean }> =>
    JSON.parse(readFileSync(here(path), "utf8")).packages;
  const installed = read(receipt);
  return Object.entries(read("package-lock.json")).every(
    ([path, { version, optional }]) => path === "" || optional || installed[path]?.version === version,
  );
}
