import { MiB } from "../units.ts";
import type { ShellState } from "./state.ts";

/** The most that the exported variables and the functions may take together. */
export const MAX_STATE_BYTES = 8 * MiB;

/** The shell sets these itself, or they would carry its options over. */
const NOT_CARRIED = new Set(["_", "PWD", "SHLVL", "SHELLOPTS", "BASHOPTS"]);

/** Reads what `__gh_print_state` printed. It comes from the sandbox, so anything malformed gives null. */
export function parseState(printed: Buffer): ShellState | null {
  if (printed.length > MAX_STATE_BYTES) return null;
  const [cwd = "", exports = "", functions = "", ...rest] = printed.toString("latin1").split("\0", 5);
  if (!cwd.startsWith("/") || rest.length !== 1 || rest[0] !== "") return null;
  const variables = parseExports(exports);
  return variables && { cwd, variables, functions };
}

/** Reads the output of `export -p`, as bash, dash and busybox write it. */
function parseExports(text: string): Map<string, string> | null {
  const variables = new Map<string, string>();
  const declaration = /(?:export|declare)(?: -(\w+))? ([^=\n]+)(=?)/y;
  while (declaration.lastIndex < text.length) {
    const match = declaration.exec(text);
    const word = match && readWord(text, declaration.lastIndex);
    if (!word) return null;
    const [, flags = "", name = "", assigned] = match;
    const isArray = /a/i.test(flags);
    if (assigned && !isArray && /^[A-Za-z_]\w*$/.test(name) && !NOT_CARRIED.has(name)) variables.set(name, word.value);
    declaration.lastIndex = word.end + 1;
  }
  return variables;
}

/** Undoes the quoting of the text from `start` to the first bare newline. */
function readWord(text: string, start: number): { value: string; end: number } | null {
  let value = "";
  let at = start;
  while (text[at] !== "\n") {
    const opener = ["$'", "'", '"'].find((candidate) => text.startsWith(candidate, at));
    if (opener) {
      const close = findClosingQuote(text, at + opener.length, opener);
      if (close >= text.length) return null;
      value += unquote(text.slice(at + opener.length, close), opener);
      at = close + 1;
    } else {
      if (text[at] === "\\") at++;
      if (at >= text.length) return null;
      value += text[at++];
    }
  }
  return value.includes("\0") ? null : { value, end: at };
}

function findClosingQuote(text: string, from: number, opener: string): number {
  const closer = opener.at(-1);
  let at = from;
  while (at < text.length && text[at] !== closer) at += text[at] === "\\" && opener !== "'" ? 2 : 1;
  return at;
}

const C_ESCAPES: Record<string, string> = {
  a: "\x07",
  b: "\b",
  e: "\x1b",
  E: "\x1b",
  f: "\f",
  n: "\n",
  r: "\r",
  t: "\t",
  v: "\v",
};

function unquote(body: string, opener: string): string {
  if (opener === "'") return body;
  if (opener === '"') return body.replace(/\\([$`"\\])/g, "$1");
  return body.replace(/\\(?:([0-7]{1,3})|(.))/gs, (_, octal: string | undefined, letter: string) =>
    octal ? String.fromCharCode(Number.parseInt(octal, 8) & 0xff) : (C_ESCAPES[letter] ?? letter),
  );
}
