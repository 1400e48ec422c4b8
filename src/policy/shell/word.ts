import type { Assignment, Word as SyntaxWord, WordPart } from "unbash";

/** A word of a command, as far as it is known before the command runs. */
export interface Word {
  /** With its quotes removed. An expansion stays as it was written. */
  text: string;
  /** For a word with an expansion in it: the text that it surely starts and ends with. */
  open?: { start: string; end: string };
}

export const ANY_WORD: Word = { text: "...", open: { start: "", end: "" } };

export function toWord(node: SyntaxWord | Assignment): Word {
  if (node.type === "Assignment") {
    const value = node.value.type === "Word" && !node.append ? toWord(node.value) : ANY_WORD;
    return assignment(node.name, value);
  }
  const { value: text, parts = [] } = node;
  // What an unquoted expansion gives is split, so the text around it says nothing of the words in between.
  if (parts.some(({ type }) => /^(Simple|Parameter|Command)Expansion$/.test(type))) return { ...ANY_WORD, text };
  const pieces = parts.flatMap(piecesOf);
  if (!pieces.includes(null)) return { text };
  if (/\$\{?@|\[@\]/.test(node.text)) return { ...ANY_WORD, text };
  const start = pieces.slice(0, pieces.indexOf(null)).join("");
  return { text, open: { start, end: pieces.slice(pieces.lastIndexOf(null) + 1).join("") } };
}

export function assignment(name: string, { text, open }: Word): Word {
  return { text: `${name}=${text}`, ...(open && { open: { start: `${name}=${open.start}`, end: open.end } }) };
}

export function isAssignment({ text, open }: Word): boolean {
  return /^[^=/]+=/.test(open?.start ?? text);
}

/** Null stands for text that is not known. */
function piecesOf(part: WordPart): (string | null)[] {
  switch (part.type) {
    case "Literal":
    case "SingleQuoted":
    case "AnsiCQuoted":
      return [part.value];
    case "DoubleQuoted":
    case "LocaleString":
      return part.parts.flatMap(piecesOf);
    default:
      return [null];
  }
}
