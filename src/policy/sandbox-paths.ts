import { posix } from "node:path";
import type { BaseEnvironment } from "../environment/base.ts";
import { GuesthouseError } from "../environment/errors.ts";
import { absolutePath } from "../environment/files.ts";
import { isWithin } from "../environment/paths.ts";
import { runScript } from "../environment/shell/run-script.ts";
import { MiB } from "../environment/units.ts";
import type { FileAction } from "./action.ts";
import type { Match, Part } from "./findings.ts";
import { type PathPattern, pathPattern, placeOf } from "./path-pattern.ts";
import type { Rule } from "./rules.ts";

const MAX_REPLY_BYTES = 16 * MiB;
/** Each `..` that follows a missing folder can uncover more links. */
const MAX_ROUNDS = 3;
/** Whoever can write these can widen the policy, or have git run a program. Only a rule that names them allows it. */
const OBEYED = /\/(\.git(\/|$)|guesthouse\.ya?ml$)/i;

interface RealPath {
  path: string;
  isFolder: boolean;
}

/** Finds out where the sandbox's paths lead, so that a rule on a file holds by whatever name it is reached. */
export class SandboxPaths {
  readonly #environment: BaseEnvironment;
  /** Resolved once, so that putting a link in place of an allowed folder does not widen the rule. */
  readonly #patterns = new Map<Rule, { written: PathPattern; real: PathPattern }>();
  #workFolder: string | null | undefined;

  constructor(environment: BaseEnvironment) {
    this.#environment = environment;
  }

  async absolute(path: string, cwd?: string): Promise<string> {
    return absolutePath(await this.#environment.session(), path, cwd);
  }

  /** The real path of the first command's folder. Null if it holds the whole home, which is no work folder. */
  async workFolder(): Promise<string | null> {
    if (this.#workFolder === undefined) {
      const { driver } = await this.#environment.session();
      const [first, home] = await this.#follow([await this.#environment.firstFolder(), driver.target.home]);
      this.#workFolder = first && home && !isWithin(home.path, first.path) ? first.path : null;
    }
    return this.#workFolder;
  }

  /** One part for each absolute path. Its text is the real path. */
  async parts(paths: string[], kind: FileAction["kind"], rules: Rule[]): Promise<Part[]> {
    await this.#anchor(rules.filter((rule) => !this.#patterns.has(rule)));
    const reals =
      kind === "write" ? await this.#follow(paths) : await Promise.all(paths.map((path) => this.#entry(path)));
    return reals.map((real, index) => ({
      subject: "path",
      text: real.path,
      match: (rule) => this.#match(rule, paths[index] ?? "", real, kind),
    }));
  }

  #match(rule: Rule, given: string, { path, isFolder }: RealPath, kind: FileAction["kind"]): Match {
    const patterns = this.#patterns.get(rule);
    if (!patterns) return "maybe";
    const { written, real } = patterns;
    if (rule.ruling === "allow") {
      const isCovered = !OBEYED.test(path) || OBEYED.test(`/${rule.pattern}`);
      return isCovered && placeOf(path, real, false) === "inside" ? "yes" : "no";
    }
    const places = [placeOf(path, real, true), placeOf(path, written, true), placeOf(given, written, true)];
    if (places.includes("inside")) return "yes";
    if (kind === "write" || !isFolder || !places.includes("above")) return "no";
    return real.rest.length === 0 ? "yes" : "maybe";
  }

  async #anchor(rules: Rule[]): Promise<void> {
    if (rules.length === 0) return;
    const { driver } = await this.#environment.session();
    const cwd = await this.#environment.firstFolder();
    const patterns = rules.map((rule) => ({ rule, written: pathPattern(rule, { cwd, home: driver.target.home }) }));
    const bases = await this.#follow(patterns.map(({ written }) => written.base));
    for (const [index, { rule, written }] of patterns.entries()) {
      this.#patterns.set(rule, { written, real: { ...written, base: bases[index]?.path ?? written.base } });
    }
  }

  /** A removal takes a link itself, and not what it leads to. */
  async #entry(path: string): Promise<RealPath> {
    const [folder, target] = await this.#follow([posix.dirname(path), path]);
    const entry = posix.join(folder?.path ?? "", posix.basename(path));
    return { path: entry, isFolder: target?.path === entry && target.isFolder };
  }

  async #follow(paths: string[], round = 1): Promise<RealPath[]> {
    const reals = (await this.#ask(paths)).map((line) => ({ isFolder: line[0] === "d", path: line.slice(1) }));
    const tidy = reals.map((real) => ({ ...real, path: posix.resolve("/", real.path) }));
    if (!reals.some(({ path }) => path.split("/").includes(".."))) return tidy;
    if (round === MAX_ROUNDS) throw unresolved();
    return this.#follow(
      tidy.map(({ path }) => path),
      round + 1,
    );
  }

  async #ask(paths: string[]): Promise<string[]> {
    const { driver } = await this.#environment.session();
    const bounds = { maxBytes: MAX_REPLY_BYTES, timeoutMs: this.#environment.options.linkTimeoutMs };
    const { stdout, returncode, stopped } = await runScript(driver, "real-path", paths, bounds);
    const lines = stdout.toString().split("\0").slice(0, -1);
    if (returncode !== 0 || stopped || lines.length !== paths.length) throw unresolved();
    return lines;
  }
}

function unresolved(): GuesthouseError {
  return new GuesthouseError(
    "denied",
    "The sandbox could not say where a path leads, so it was denied. Name it plainly.",
  );
}
