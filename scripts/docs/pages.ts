import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));

export interface Page {
  /** Its path from the root of the project. */
  name: string;
  path: string;
  text: string;
}

export function readPage(name: string): Page {
  const path = join(ROOT, name);
  return { name, path, text: readFileSync(path, "utf8") };
}

/** The manual: the README, and every page under `docs`. */
export function readPages(): Page[] {
  const files = readdirSync(join(ROOT, "docs"), { recursive: true, encoding: "utf8" });
  const names = files.filter((file) => file.endsWith(".md")).map((file) => join("docs", file));
  return ["README.md", ...names.sort()].map(readPage);
}
