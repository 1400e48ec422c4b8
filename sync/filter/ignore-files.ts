import { lstatSync, readFileSync } from "node:fs";
import { hasCode } from "../../src/environment/errors.ts";
import { fromRaw } from "../../src/environment/shell/state.ts";
import { diskPath } from "../host/disk.ts";
import { childPath, splitPath } from "../tree.ts";
import { isAnchored, Patterns } from "./patterns.ts";

/** The rules of the host's ignore files. The sandbox's copies of them count for nothing. */
export class IgnoreFiles {
  readonly #root: string;
  readonly #names: readonly string[];
  readonly #folders = new Map<string, { text: string; patterns: Patterns }>();

  constructor(rawRoot: string, gitignore: boolean) {
    this.#root = rawRoot;
    this.#names = gitignore ? [".gitignore", ".guesthouseignore"] : [".guesthouseignore"];
  }

  ignores(path: string, folder: boolean): boolean {
    return this.#patternsIn(splitPath(path)[0]).matches(path, folder);
  }

  /** Forgets all rules, and says so, if those that were read from any of these folders have changed. */
  reload(folders: Iterable<string> = this.#folders.keys()): boolean {
    for (const folder of folders) {
      const known = this.#folders.get(folder);
      if (!known || known.text === this.#read(folder)) continue;
      this.#folders.clear();
      return true;
    }
    return false;
  }

  isIgnoreFile(name: string): boolean {
    return this.#names.includes(name);
  }

  #patternsIn(folder: string): Patterns {
    const known = this.#folders.get(folder);
    if (known) return known.patterns;
    const above = folder === "" ? undefined : this.#patternsIn(splitPath(folder)[0]);
    const text = this.#read(folder);
    const rules = text.split(/\r?\n/).filter((line) => line.trim() !== "" && !line.startsWith("#"));
    const moved = rules.map((rule) => relativeToRoot(rule, folder));
    const patterns = above && rules.length === 0 ? above : new Patterns(moved, above);
    this.#folders.set(folder, { text, patterns });
    return patterns;
  }

  #read(folder: string): string {
    return this.#names.map((name) => readRules(diskPath(this.#root, childPath(folder, name)))).join("\n");
  }
}

/** Like git, it does not follow a link. */
function readRules(path: string | Buffer): string {
  try {
    if (!lstatSync(path, { throwIfNoEntry: false })?.isFile()) return "";
  } catch (error) {
    if (hasCode(error, "ENOTDIR", "ENAMETOOLONG", "ELOOP", "EACCES")) return "";
    throw error;
  }
  return new TextDecoder().decode(readFileSync(path));
}

function relativeToRoot(rule: string, folder: string): string {
  if (folder === "") return rule;
  const negation = rule.startsWith("!") ? "!" : "";
  const pattern = rule.slice(negation.length);
  const prefix = fromRaw(folder)
    .replace(/[\\*?[\]]/g, "\\$&")
    .replace(/[\n\r]/g, "?");
  return `${negation}/${prefix}/${isAnchored(pattern) ? pattern.replace(/^\//, "") : `**/${pattern}`}`;
}
