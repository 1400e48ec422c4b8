import { type Command, forEachChild, parse, type Redirect, type SyntaxNode } from "unbash";
import { MiB } from "../../environment/units.ts";
import { ANY_WORD, assignment, toWord, type Word } from "./word.ts";
import { isTransparent, unwrap } from "./wrappers.ts";

/** Past these, a command counts as unresolved. Text that is parsed again, as by `eval`, counts again. */
const MAX_PARSED_LENGTH = 8 * MiB;
const MAX_WRAPPERS = 16;
const MAX_DEPTH = 500;

/** Bash runs the substitution in `a[$(b)]` when it takes that text for a number or a name, even from a variable. */
const SUBSCRIPT_RUNS = /\w\[[^\][]*(\$\(|`)/;
const HARMLESS_TARGET = /^\/dev\/(null|stdout|stderr|tty|fd\/[12])$/;

export interface SimpleCommand {
  words: Word[];
  transparent: boolean;
  /** The wrappers that start it, each with the place of this command among its words. */
  within: { words: Word[]; offset: number }[];
}

/** All that shell text would do, on whichever branch, as far as can be told without running it. */
export class Effects {
  /** An assignment is a command of one word, `NAME=value`. */
  readonly commands: SimpleCommand[] = [];
  /** The targets of redirections. */
  readonly writes: Word[] = [];
  /** The folders that it changes to, in order. */
  readonly folders: Word[] = [];
  /** Text that may run anything. */
  readonly unresolved: string[] = [];
  #parsedLength = 0;
  #depth = 0;
  #wrappers = 0;
  #loops = 0;

  addScript(text: string): void {
    this.#parsedLength += text.length;
    if (this.#parsedLength > MAX_PARSED_LENGTH) this.unresolved.push(text);
    else this.#visit(parse(text), text);
  }

  addAssignment(word: Word): void {
    this.commands.push({ words: [word], transparent: false, within: [] });
  }

  #visit(node: SyntaxNode, source: string): void {
    if (this.#depth === MAX_DEPTH) return void this.unresolved.push(source);
    const repeats = Number(/^(For|ArithmeticFor|While|Select|Function)$/.test(node.type));
    this.#loops += repeats;
    this.#depth++;
    if (hidesCommands(node)) this.unresolved.push("text" in node ? node.text : source);
    if (node.type === "Command") this.#addCommand(node);
    if (node.type === "Redirect") this.#addRedirect(node);
    // By convention, only a name in capitals means something to the shell or to a program.
    if ((node.type === "For" || node.type === "Select") && /[A-Z]/.test(node.name.value)) {
      this.addAssignment(assignment(node.name.value, ANY_WORD));
    }
    forEachChild(node, (child) => this.#visit(child, source));
    this.#depth--;
    this.#loops -= repeats;
  }

  #addCommand({ name, prefix, args }: Command): void {
    for (const item of [...prefix, ...args]) if (item.type === "Assignment") this.addAssignment(toWord(item));
    if (name) this.#addWords([name, ...args].map(toWord), []);
  }

  #addWords(words: Word[], within: SimpleCommand["within"]): void {
    const { commands = [], assignments = [], script } = unwrap(words);
    const wraps = commands.length > 0 || script !== undefined;
    this.commands.push({ words, transparent: wraps && isTransparent(words), within });
    this.#noteFolder(words);
    if (script?.open || (wraps && this.#wrappers === MAX_WRAPPERS)) return void this.unresolved.push(textOf(words));
    this.#wrappers++;
    for (const word of assignments) this.addAssignment(word);
    for (const { words: inner, offset } of commands) {
      const outer = within.map((wrapper) => ({ ...wrapper, offset: wrapper.offset + offset }));
      this.#addWords(inner, [...outer, { words, offset }]);
    }
    if (script) this.addScript(script.text);
    this.#wrappers--;
  }

  #noteFolder([program, ...args]: Word[]): void {
    if (!/^(cd|pushd|popd)$/.test(program?.text ?? "")) return;
    const [folder = { text: "~" }] = args;
    const isPlain = program?.text === "cd" && args.length <= 1 && !folder.text.startsWith("-") && this.#loops === 0;
    this.folders.push(isPlain ? folder : ANY_WORD);
  }

  #addRedirect({ operator, target }: Redirect): void {
    if (!target || !operator.includes(">") || target.parts?.[0]?.type === "ProcessSubstitution") return;
    const word = toWord(target);
    const isDescriptor = operator === ">&" && /^(\d+-?|-)$/.test(word.text);
    if (!word.open && (isDescriptor || HARMLESS_TARGET.test(word.text))) return;
    // Only a bare `~` is the home, and `~name` is someone else's.
    if (target.text.startsWith("~"))
      this.writes.push(/^~(\/|$)/.test(target.text) ? word : { ...ANY_WORD, text: word.text });
    else this.writes.push(word.text.startsWith("~") ? { ...word, text: `./${word.text}` } : word);
  }
}

export function textOf(words: readonly Word[]): string {
  return words.map(({ text }) => text).join(" ");
}

function hidesCommands(node: SyntaxNode): boolean {
  switch (node.type) {
    case "Script":
      return (node.errors?.length ?? 0) > 0;
    case "CommandExpansion":
    case "ProcessSubstitution":
    case "ArithmeticCommandExpansion":
      return node.script === undefined;
    case "ParameterExpansion":
      return node.operation?.type === "Unknown" || node.text.endsWith("@P}");
    case "Word":
      return !toWord(node).open && SUBSCRIPT_RUNS.test(node.value);
    default:
      return false;
  }
}
