import ignore, { type Ignore } from "ignore";
import { fromRaw } from "../../src/environment/shell/state.ts";

/** Patterns in the syntax of .gitignore. One that matches a folder matches all that it holds. */
export class Patterns {
  readonly #matcher: Ignore | undefined;

  constructor(patterns: readonly string[], inherited?: Patterns) {
    const above = inherited ? inherited.#matcher : undefined;
    if (patterns.length === 0 && !above) return;
    this.#matcher = ignore({ ignorecase: false, allowRelativePaths: true });
    if (above) this.#matcher.add(above);
    this.#matcher.add(patterns.map((pattern) => pattern.normalize()));
  }

  matches(rawPath: string, folder: boolean): boolean {
    if (!this.#matcher) return false;
    // The library's `**` does not match a line break.
    const text = fromRaw(rawPath)
      .normalize()
      .replace(/[\n\r\u2028\u2029]/g, "\ufffd");
    return this.#matcher.ignores(folder ? `${text}/` : text);
  }
}

/** People write `./build` in a list, where .gitignore wants `/build`. */
export function fromList(patterns: readonly string[]): string[] {
  return patterns.map((pattern) => pattern.replace(/^(!?)\.\//, "$1/"));
}

export function segmentsOf(pattern: string): string[] {
  return pattern.split("/").filter(Boolean);
}

/** A slash at the start or in the middle ties a pattern to its folder. Without one, it matches at any depth. */
export function isAnchored(pattern: string): boolean {
  return /\/./.test(pattern.trimEnd());
}
