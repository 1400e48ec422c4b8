import { posix } from "node:path";
import type { CommandAction } from "../action.ts";
import type { Match, Part } from "../findings.ts";
import type { Rule } from "../rules.ts";
import type { SandboxPaths } from "../sandbox-paths.ts";
import { Effects, type SimpleCommand, textOf } from "./effects.ts";
import { contains, hidesProgram, patternWords, startsWith } from "./pattern.ts";
import type { Word } from "./word.ts";

const MAX_FOLDERS = 64;

/** Splits a command into what rules are matched against: its simple commands, and the files that it redirects to. */
export async function commandParts(
  { command, cwd }: CommandAction,
  variables: Record<string, string>,
  paths: SandboxPaths,
  rules: Rule[],
): Promise<Part[]> {
  const effects = new Effects();
  effects.addScript(command);
  const patterns = new Map(rules.map((rule) => [rule, patternWords(rule.pattern)]));
  const partFor = (simple: SimpleCommand, text = textOf(simple.words)): Part => ({
    subject: "command",
    text,
    transparent: simple.transparent,
    unresolved: hidesProgram(simple.words),
    match: (rule) => matchCommand(simple, rule, patterns.get(rule) ?? []),
  });
  return [
    // A variable's value may be a secret, so it is matched and never quoted.
    ...Object.entries(variables).map(([name, value]) =>
      partFor({ words: [{ text: `${name}=${value}` }], transparent: false, within: [] }, `${name}=...`),
    ),
    ...effects.commands.map((simple) => partFor(simple)),
    ...effects.unresolved.flatMap((text) => [{ ...unknown("command", text), unresolved: true }, unknown("path", text)]),
    ...(await writtenFiles(effects, cwd, paths, rules)),
  ];
}

function matchCommand({ words, within }: SimpleCommand, { ruling }: Rule, pattern: string[]): Match {
  if (ruling !== "allow") return contains(words, pattern);
  // "sudo apt update" names the command that sudo starts, where "sudo" and "sudo *" do not.
  const isNamed = within.some(({ words, offset }) => (pattern[offset] ?? "*") !== "*" && startsWith(words, pattern));
  return isNamed || startsWith(words, pattern) ? "yes" : "no";
}

function unknown(subject: Part["subject"], text: string): Part {
  return { subject, text, match: () => "maybe" };
}

async function writtenFiles({ writes, folders }: Effects, cwd: string, paths: SandboxPaths, rules: Rule[]) {
  const pathRules = rules.filter(({ subject }) => subject === "path");
  if (pathRules.length === 0 || writes.length === 0) return writes.map(({ text }) => unknown("path", text));
  const starts = await possibleFolders(folders, cwd, paths);
  const isKnown = ({ text, open }: Word) => !open && (starts !== undefined || /^[/~]/.test(text));
  const targets = writes.filter(isKnown).flatMap(({ text }) => (starts ?? [cwd]).map((at) => paths.absolute(text, at)));
  return [
    ...writes.filter((word) => !isKnown(word)).map(({ text }) => unknown("path", text)),
    ...(await paths.parts([...new Set(await Promise.all(targets))], "write", pathRules)),
  ];
}

/** Any `cd` may fail or be skipped, so each doubles the folders that a relative path may start in. */
async function possibleFolders(changes: Word[], cwd: string, paths: SandboxPaths): Promise<string[] | undefined> {
  let folders = [cwd];
  for (const { text, open } of changes) {
    if (open || /^~[^/]/.test(text) || folders.length >= MAX_FOLDERS) return undefined;
    const entered = await Promise.all(folders.map((folder) => paths.absolute(text, folder)));
    // `cd link/..` goes back by name, unless the shell is set to follow links.
    folders = [...new Set([...folders, ...entered, ...entered.map(posix.normalize)])];
  }
  return folders;
}
