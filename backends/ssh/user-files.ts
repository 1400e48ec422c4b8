import { readdir } from "node:fs/promises";
import { homedir } from "node:os";
import { join } from "node:path";
import { hasCode } from "../../src/environment/errors.ts";
import { wildcard } from "./destination.ts";

export function expandHome(path: string): string {
  return path.replace(/^~(?=\/|$)/, () => homedir());
}

/** The paths that an absolute pattern with `*` and `?` stands for, in order. Node 20 has no `fs.glob`. */
export async function expandWildcards(pattern: string): Promise<string[]> {
  let paths = ["/"];
  for (const part of pattern.split("/")) {
    paths = (await Promise.all(paths.map((folder) => entriesLike(folder, part)))).flat();
  }
  return paths;
}

async function entriesLike(folder: string, pattern: string): Promise<string[]> {
  if (!/[*?]/.test(pattern)) return [join(folder, pattern)];
  const names = await readdir(folder).catch((error: unknown) => {
    if (hasCode(error, "ENOENT", "ENOTDIR", "EACCES")) return [];
    throw error;
  });
  const visible = names.filter((name) => pattern.startsWith(".") || !name.startsWith("."));
  return visible.sort().flatMap((name) => (wildcard(pattern).test(name) ? [join(folder, name)] : []));
}
