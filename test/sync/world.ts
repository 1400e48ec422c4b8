import { lstatSync, mkdirSync, readdirSync, readFileSync, readlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { Transform } from "node:stream";
import { onTestFinished } from "vitest";
import { BaseEnvironment, inheritedVariables, LocalEnvironment, startChildProcess } from "../../src/index.ts";
import { FileSyncManager } from "../../sync/manager.ts";
import { temporaryFolder } from "../support/processes.ts";

export const DRIVERS = ["resident", "one-shot"] as const;

/** A sandbox on this machine, so that a test can see its files, behind a link that the test can count and cut. */
export class NearbyEnvironment extends BaseEnvironment {
  workFolder;
  /** The link breaks once this many more bytes have crossed it, either way. */
  bytesUntilCut = Number.POSITIVE_INFINITY;
  writes = 0;
  bytes = 0;
  #setup;

  constructor(options = {}, { workFolder = "/nonexistent", path = "", prefix = [], bulk = undefined } = {}) {
    super(LocalEnvironment.backend, { autoSourceBashrc: false, ...options }, { onWarning: () => undefined });
    this.workFolder = workFolder;
    this.#setup = { path, prefix, bulk };
  }

  async open() {
    const { bulk } = this.#setup;
    return { id: "nearby", bulk, startProcess: (argv) => this.#start(argv), destroy: async () => undefined };
  }

  async #start(argv) {
    const env = inheritedVariables();
    if (this.#setup.path) env.PATH = `${this.#setup.path}:${env.PATH}`;
    const child = await startChildProcess([...this.#setup.prefix, ...argv], { env });
    const meter = (isWrite) =>
      new Transform({
        transform: (chunk, _, done) => {
          this.writes += Number(isWrite);
          this.bytes += chunk.length;
          const room = this.bytesUntilCut;
          this.bytesUntilCut -= chunk.length;
          if (this.bytesUntilCut >= 0) return done(null, chunk);
          this.bytesUntilCut = Number.POSITIVE_INFINITY;
          if (isWrite) child.stdin.end(chunk.subarray(0, room));
          stdout.destroy(new Error("cut"));
        },
      });
    const [stdin, stdout] = [meter(true), meter(false)];
    stdin.pipe(child.stdin).on("error", (error) => stdin.destroy(error));
    child.stdout.pipe(stdout);
    return { stdin, stdout, stderr: child.stderr, close: () => child.close() };
  }
}

export function put(root: string, files: Record<string, string | Buffer>) {
  for (const [path, data] of Object.entries(files)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), data);
  }
}

/** Each file's text, each link as `-> target`, and each empty folder as `/`. An executable's name ends in `*`. */
export function tree(root: string, folder = ""): Record<string, string> {
  const found = {};
  for (const name of readdirSync(join(root, folder))) {
    const path = join(folder, name);
    const stats = lstatSync(join(root, path));
    if (stats.isSymbolicLink()) found[path] = `-> ${readlinkSync(join(root, path))}`;
    else if (stats.isFile()) found[stats.mode & 0o100 ? `${path}*` : path] = readFileSync(join(root, path), "utf8");
    else if (!stats.isDirectory()) found[path] = "special";
    else if (readdirSync(join(root, path)).length === 0) found[path] = "/";
    else Object.assign(found, tree(root, path));
  }
  return found;
}

/** A host folder with these files, and a manager that has yet to push it. `another()` is what a new process gets. */
export async function world(files = {}, { driver = "resident", mapping = {}, ...setup } = {}) {
  const outer = await temporaryFolder();
  const [host, remote] = [join(outer, "host"), join(outer, "remote")];
  mkdirSync(host);
  put(host, files);
  const another = (mappings = [{ host, remote, ...mapping }]) => {
    const env = new NearbyEnvironment({ driver }, { workFolder: remote, ...setup });
    onTestFinished(() => env.cleanup());
    return { env, sync: new FileSyncManager(env, mappings) };
  };
  return { outer, host, remote, another, ...another() };
}

/** The same, already pushed. */
export async function pushed(...args: Parameters<typeof world>) {
  const made = await world(...args);
  await made.sync.push();
  return made;
}

export function paths(items: { path: string }[]) {
  return items.map(({ path }) => path).sort();
}
