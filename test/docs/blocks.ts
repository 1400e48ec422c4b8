import type { Page } from "../../scripts/docs/pages.ts";

export const FENCE = /^(?: *<!-- (.*) -->\n+)?( *)```+(\S*).*\n([\s\S]*?)^ *```+$/gm;

const RUN = ["ts", "js", "python", "yaml", "sh"];
const SHOWN = ["", "text", "console", "json", "jsonl", "toml", "http", "mermaid"];

export interface Block {
  line: number;
  language: string;
  code: string;
  /** The comment above its fence. */
  mark: string;
}

export function blocksOf({ text }: Pick<Page, "text">): Block[] {
  return [...text.matchAll(FENCE)].map(({ 1: mark = "", 2: indent, 3: language, 4: code, index }) => ({
    line: text.slice(0, text.indexOf("```", index)).split("\n").length,
    language,
    code: code.replace(new RegExp(`^${indent}`, "gm"), ""),
    mark,
  }));
}

const isExcused = ({ mark }: Block) => /^(not run: \S+ \S+|from: \S+$)/.test(mark);

/** Why a block can be neither run nor passed over. */
export function objectionTo(block: Block) {
  const { language, code } = block;
  if (SHOWN.includes(language)) return undefined;
  if (!RUN.includes(language)) return `Name its language as one of: ${[...RUN, ...SHOWN.filter(Boolean)].join(", ")}.`;
  // A line such as `apt install` would change the machine that runs the tests.
  const commands = code.replaceAll("\\\n", "").match(/^\s*[^#\s].*/gm) ?? [];
  if (language !== "sh" || isExcused(block) || commands.every((line) => /(^|\| *)guesthouse /.test(line)))
    return undefined;
  return "Only lines that call guesthouse are run. Put <!-- not run: THE REASON --> above it.";
}

export function isRun(block: Block) {
  return RUN.includes(block.language) && !isExcused(block) && !objectionTo(block);
}
