import { execFile, spawn } from "node:child_process";
import type { Readable } from "node:stream";
import { promisify } from "node:util";
import { scratch } from "../scratch.ts";
import type { Shell, SshServer } from "./shell.ts";

const run = promisify(execFile);

export interface OpenSsh extends Shell {
  stream(command: string): Readable;
  rsync(from: string, to: string): Promise<unknown>;
}

/** OpenSSH's client, with every call sharing one connection, which is open when this returns. */
export async function openOpenSsh({ host, port, user, key, knownHosts }: SshServer): Promise<OpenSsh> {
  const sockets = scratch();
  const settings = [`ControlPath=${sockets.path}/s`, "IdentityAgent=none", `UserKnownHostsFile=${knownHosts}`];
  const flags = ["-F", "none", "-p", `${port}`, "-i", key, "-l", user, ...settings.map((setting) => `-o${setting}`)];
  await run("ssh", [...flags, "-oControlMaster=yes", "-oControlPersist=600", "-N", host]);
  return {
    run: async (command) => (await run("ssh", [...flags, host, command])).stdout,
    stream: (command) => spawn("ssh", [...flags, host, command]).stdout,
    rsync: (from, to) =>
      run("rsync", ["-rlpt", "--delete", "-e", ["ssh", ...flags].join(" "), `${from}/`, `${host}:${to}/`]),
    async [Symbol.asyncDispose]() {
      using _ = sockets;
      await run("ssh", [...flags, "-O", "exit", host]);
    },
  };
}
