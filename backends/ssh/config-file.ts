import { spawn } from "node:child_process";
import { once } from "node:events";
import { userInfo } from "node:os";
import { resolve } from "node:path";
import { GuesthouseError, toGuesthouseError } from "../../src/environment/errors.ts";
import { readIfPresent } from "../optional-file.ts";
import { matchesPatterns } from "./destination.ts";
import type { HostSettings } from "./host-settings.ts";
import { expandHome, expandWildcards } from "./user-files.ts";

const MAX_INCLUDE_DEPTH = 16;
const MATCH_EXEC_TIMEOUT_MS = 60_000;
/** Keywords whose value is the rest of the line, as it is written. */
const SHELL_TEXT = /^\s*(\w+command)\s*[\s=]\s*(.*)/i;

interface Directive {
  keyword: string;
  words: string[];
  /** The file and line, for messages. */
  place: string;
}

interface Pass {
  settings: HostSettings;
  /** `Match final` asks for a second pass, in which `Host` sees the real host name. */
  final: boolean;
  wantsFinal: boolean;
}

/**
 * Fills in `settings` from the user's and the system's ssh_config, or from `file` alone. ssh-config's own `compute`
 * follows no `Include`, and its `Match` knows no `!` and no tokens, so the library only parses.
 */
export async function applyConfig(settings: HostSettings, file: string | undefined): Promise<void> {
  if (file === "none") return;
  if (file && (await readIfPresent(expandHome(file))) === undefined) {
    throw new GuesthouseError("invalid_config", `There is no ssh_config at ${file}. Correct the config option.`);
  }
  for (const final of [false, true]) {
    const pass = { settings, final, wantsFinal: false };
    await applyFile(pass, expandHome(file ?? "~/.ssh/config"), expandHome("~/.ssh"));
    if (!file) await applyFile(pass, "/etc/ssh/ssh_config", "/etc/ssh");
    if (!pass.wantsFinal) return;
    settings.set("hostname", [settings.alias]);
  }
}

async function applyFile(pass: Pass, path: string, includeFolder: string, depth = 0): Promise<void> {
  const { settings } = pass;
  let active = true;
  for (const directive of await readDirectives(path)) {
    const { keyword, words, place } = directive;
    if (keyword === "host") active = matchesPatterns(pass.final ? settings.hostName : settings.alias, words);
    else if (keyword === "match") active = await matches(pass, directive);
    else if (active && keyword !== "include") settings.set(keyword, words);
    else if (active) {
      if (depth === MAX_INCLUDE_DEPTH) {
        throw new GuesthouseError("invalid_config", `${place}: Include nests too deeply. Does a file include itself?`);
      }
      const included = words.map((word) => expandWildcards(resolve(includeFolder, settings.path(word))));
      for (const file of (await Promise.all(included)).flat()) await applyFile(pass, file, includeFolder, depth + 1);
    }
  }
}

async function readDirectives(path: string): Promise<Directive[]> {
  const { parse } = await import("ssh-config");
  const lines = (await readIfPresent(path))?.split("\n") ?? [];
  return lines.flatMap((line, index) => {
    const place = `${path}:${index + 1}`;
    const [, name, command] = SHELL_TEXT.exec(line) ?? [];
    if (name && command) return [{ keyword: name.toLowerCase(), words: [command.trim()], place }];
    try {
      const [parsed] = parse(line.trim());
      if (!parsed || !("param" in parsed)) return [];
      const words = typeof parsed.value === "string" ? [parsed.value] : parsed.value.map(({ val }) => val);
      return [{ keyword: parsed.param.toLowerCase(), words, place }];
    } catch (error) {
      throw toGuesthouseError(error, "invalid_config", `${place}: a quote is left open, or a value is missing`);
    }
  });
}

async function matches(pass: Pass, { words }: Directive): Promise<boolean> {
  const rest = [...words];
  pass.wantsFinal ||= words.some((word) => word.toLowerCase() === "final");
  for (let word = rest.shift(); word; word = rest.shift()) {
    const holds = await testCriterion(pass, word.replace(/^!/, "").toLowerCase(), () => rest.shift() ?? "");
    if (holds === undefined || holds === word.startsWith("!")) return false;
  }
  return true;
}

/** Undefined for a criterion that is not known here, such as `localnetwork`. */
async function testCriterion(pass: Pass, criterion: string, argument: () => string): Promise<boolean | undefined> {
  const { settings } = pass;
  switch (criterion) {
    case "all":
      return true;
    case "canonical":
    case "final":
      return pass.final;
    case "host":
      return matchesPatterns(settings.hostName, argument().toLowerCase().split(","));
    case "originalhost":
      return matchesPatterns(settings.alias.toLowerCase(), argument().toLowerCase().split(","));
    case "user":
      return matchesPatterns(settings.user, argument().split(","));
    case "localuser":
      return matchesPatterns(userInfo().username, argument().split(","));
    case "tagged":
      return matchesPatterns(settings.text("tag") ?? "", argument().split(","));
    case "exec":
      return succeeds(settings.command(argument()));
    default:
      return undefined;
  }
}

async function succeeds(command: string): Promise<boolean> {
  const [code] = await once(spawn(command, { shell: true, stdio: "ignore", timeout: MATCH_EXEC_TIMEOUT_MS }), "exit");
  return code === 0;
}
