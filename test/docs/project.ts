import { cpSync, mkdirSync, mkdtempSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { ROOT } from "../../scripts/docs/pages.ts";
import { cliPath } from "../support/cli.ts";
import { lab } from "../support/lab.ts";

export function write(path: string, text: string, mode = 0o600) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text, { mode });
}

/** A reader's machine: a home, and a copy of `./project` with the package installed. It goes with this file's HOME. */
export function makeProject() {
  const home = mkdtempSync(join(process.env.HOME, "reader-"));
  const folder = join(home, "project");
  cpSync(join(ROOT, "test/docs/project"), folder, { recursive: true });
  symlinkSync(join(ROOT, "node_modules"), join(home, "node_modules"));
  addExampleBackend(folder);
  symlinkSync(ROOT, join(folder, "node_modules/guesthouse"));
  write(join(home, "bin/guesthouse"), `#!/bin/sh\nexec '${process.execPath}' '${cliPath}' "$@"\n`, 0o700);
  const NODE_COMPILE_CACHE = join(process.env.HOME, "compiled");
  return {
    home,
    folder,
    env: { ...process.env, HOME: home, PATH: `${home}/bin:${process.env.PATH}`, NODE_COMPILE_CACHE },
  };
}

export type Project = ReturnType<typeof makeProject>;

/** The backend of docs/writing-a-backend.md, as a file and as a package. */
function addExampleBackend(folder: string) {
  cpSync(join(ROOT, "examples/docker-exec-backend.ts"), join(folder, "docker-exec-backend.ts"));
  write(join(folder, "package.json"), '{ "type": "module", "exports": "./docker-exec-backend.ts" }');
  mkdirSync(join(folder, "node_modules"));
  symlinkSync(folder, join(folder, "node_modules/guesthouse-docker-exec"));
}

/** Makes the host `build-box` and the image `tools.sif` stand for the lab's. */
export function connectToLab({ home, folder }: Project) {
  const { host, port, user, key, knownHosts } = lab.ssh;
  const settings = { HostName: host, Port: port, User: user, IdentityFile: key, UserKnownHostsFile: knownHosts };
  const lines = Object.entries(settings).map(([name, value]) => `  ${name} ${value}\n`);
  write(join(home, ".ssh/config"), `Host build-box\n${lines.join("")}`);
  write(join(home, ".ssh/deploy"), readFileSync(key, "utf8"));
  symlinkSync(lab.apptainerImage, join(folder, "tools.sif"));
}
