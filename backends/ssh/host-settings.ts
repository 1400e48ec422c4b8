import { createHash } from "node:crypto";
import { homedir, hostname, userInfo } from "node:os";
import { GuesthouseError } from "../../src/environment/errors.ts";
import { type Destination, portSchema } from "./destination.ts";
import { expandHome } from "./user-files.ts";

const PLAIN_WORD = /^(?!-)[\p{L}\p{N}_.:@%+=,/-]*$/u;

/** What ssh_config says about one host. As in ssh, the first value of a keyword wins. Keywords are in lower case. */
export class HostSettings {
  readonly alias: string;
  readonly identityFiles = new Set<string>();
  readonly #values = new Map<string, string[]>();

  constructor({ alias, user, port }: Destination) {
    this.alias = alias;
    if (user) this.set("user", [user]);
    if (port) this.set("port", [String(port)]);
  }

  set(keyword: string, words: string[]): void {
    // These two compete for one place.
    const rivals = keyword === "proxyjump" || keyword === "proxycommand" ? ["proxyjump", "proxycommand"] : [keyword];
    if (keyword === "identityfile") this.identityFiles.add(words.join(" "));
    else if (!rivals.some((rival) => this.#values.has(rival))) this.#values.set(keyword, words);
  }

  words(keyword: string): string[] | undefined {
    return this.#values.get(keyword);
  }

  /** The keyword's value, unless that is `none`. */
  text(keyword: string): string | undefined {
    const text = this.words(keyword)?.join(" ");
    return text?.toLowerCase() === "none" ? undefined : text;
  }

  is(keyword: string, ...values: string[]): boolean {
    return values.includes(this.words(keyword)?.[0]?.toLowerCase() ?? "");
  }

  get hostName(): string {
    const name = this.text("hostname")?.replace(/%([h%])/g, (_, token) => (token === "h" ? this.alias : "%"));
    return (name ?? this.alias).toLowerCase();
  }

  get user(): string {
    return this.text("user") ?? userInfo().username;
  }

  get port(): number {
    const port = portSchema.safeParse(Number(this.text("port") ?? 22));
    if (port.success) return port.data;
    throw this.#mistake(`its Port is ${this.text("port")}. Use a number from 1 to 65535`);
  }

  /** Expands `~`, tokens such as `%h`, and variables in braces. */
  path(text: string): string {
    return expandHome(
      text.replace(/%(.?)|\$\{(\w+)\}/g, (_, token: string, variable?: string) => {
        const value = variable ? process.env[variable] : this.#token(token);
        if (value === undefined) throw this.#mistake(`the variable ${variable} is not set`);
        return value;
      }),
    );
  }

  /** Expands tokens in shell text. They may stand inside any quotes, so a value that would need quoting is refused. */
  command(text: string): string {
    return text.replace(/%(.?)/g, (_, token: string) => {
      const value = this.#token(token);
      if (token === "d" || PLAIN_WORD.test(value)) return value;
      throw this.#mistake(`%${token} would put ${JSON.stringify(value)} into a shell command. Use a plain name`);
    });
  }

  #token(letter: string): string {
    const tokens: Record<string, () => string> = {
      "%": () => "%",
      C: () => createHash("sha1").update(this.path("%l%h%p%r%j")).digest("hex"),
      d: homedir,
      h: () => this.hostName,
      i: () => String(process.getuid?.()),
      j: () => this.text("proxyjump") ?? "",
      k: () => this.text("hostkeyalias") ?? this.alias,
      L: () => hostname().replace(/\..*/, ""),
      l: hostname,
      n: () => this.alias,
      p: () => String(this.port),
      r: () => this.user,
      u: () => userInfo().username,
    };
    const value = tokens[letter]?.();
    if (value === undefined) throw this.#mistake(`%${letter} is not a token. Write %% for a percent sign`);
    return value;
  }

  #mistake(what: string): GuesthouseError {
    return new GuesthouseError("invalid_config", `The ssh_config for ${this.alias} cannot be used: ${what}.`);
  }
}
