// The peers that only this folder's package.json names. They are imported by URL, so that the rest of the benchmark
// can be type-checked and run without them. `tsc -p bench/peers` checks them once they are installed.
import { spawnSync } from "node:child_process";
import { statSync } from "node:fs";
import type { Shell, SshServer } from "./shell.ts";

export const openAgentsSdk = (image: string) => open("agents-sdk.ts", image);
export const openNodeSsh = (server: SshServer) => open("node-ssh.ts", server);

const here = (path: string) => new URL(path, import.meta.url);
const changedAt = (path: string) => statSync(here(path), { throwIfNoEntry: false })?.mtimeMs ?? 0;

async function open(file: string, where: unknown): Promise<Shell> {
  if (changedAt("node_modules/.package-lock.json") < changedAt("package-lock.json")) install();
  return (await import(here(file).href)).default(where);
}

function install(): void {
  const args = ["ci", "--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline", "--fetch-retries=0"];
  if (spawnSync("npm", args, { cwd: here("."), stdio: ["ignore", 2, 2] }).status === 0) return;
  throw new Error(
    "The peers could not be installed. The lab reaches no registry, so run this outside it: " +
      "npm ci --prefix bench/peers --ignore-scripts",
  );
}
