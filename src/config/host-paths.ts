import { homedir } from "node:os";
import { join, resolve } from "node:path";

type Resolver = (value: string, folder: string) => string;

/** The backends whose sandbox sees the host's own paths. */
export const SHARES_HOST_PATHS: ReadonlySet<string> = new Set(["local", "bubblewrap"]);

export function resolveHostPath(path: string, folder: string): string {
  return /^~(\/|$)/.test(path) ? join(homedir(), path.slice(1)) : resolve(folder, path);
}

/** For a value that may also be a name, such as an image's or a volume's. */
const ifSpelledAsPath: Resolver = (value, folder) =>
  /^(\.\.?|~)(\/|$)/.test(value) ? resolveHostPath(value, folder) : value;

export const unlessOnPath: Resolver = (program, folder) =>
  program.includes("/") ? resolveHostPath(program, folder) : program;

const mountSource: Resolver = (mount, folder) => mount.replace(/^[^:]+/, (source) => ifSpelledAsPath(source, folder));

/** The options that hold host paths, on whichever backend has them. */
const HOST_PATHS: Record<string, Resolver> = {
  key: resolveHostPath,
  kubeconfig: resolveHostPath,
  knownHosts: resolveHostPath,
  config: (value, folder) => (value === "none" ? value : resolveHostPath(value, folder)),
  image: ifSpelledAsPath,
  volumes: mountSource,
  binds: mountSource,
  readable: resolveHostPath,
  writable: resolveHostPath,
  sandboxDir: resolveHostPath,
  cacheDir: resolveHostPath,
  program: unlessOnPath,
};

const SANDBOX_PATHS: Record<string, Resolver> = {
  cwd: resolveHostPath,
  shellInitFiles: resolveHostPath,
  python: unlessOnPath,
};

/** Makes the host paths in an option's value absolute, so that they mean the same from every folder. */
export function withHostPaths(backend: string, option: string, value: unknown, folder: string): unknown {
  const resolver = HOST_PATHS[option] ?? (SHARES_HOST_PATHS.has(backend) ? SANDBOX_PATHS[option] : undefined);
  if (!resolver) return value;
  const apply = (item: unknown) => (typeof item === "string" ? resolver(item, folder) : item);
  return Array.isArray(value) ? value.map(apply) : apply(value);
}
