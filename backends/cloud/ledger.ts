import { createHash, randomUUID } from "node:crypto";
import { mkdir, readdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { GuesthouseError, hasCode } from "../../src/environment/errors.ts";
import { stateFolder } from "../../src/environment/user-folders.ts";

const fileSchema = z.object({ version: z.literal(1), key: z.string(), entry: z.unknown() });

/**
 * What the host must remember because a vendor cannot list it. Each entry is a file of its own that is replaced whole,
 * so processes need no lock.
 */
export class Ledger<Entry> {
  readonly #folder: string;
  readonly #schema: z.ZodType<Entry>;

  /** `account` keeps apart what belongs to different accounts or servers. Only its hash is stored. */
  constructor(name: string, account: string, schema: z.ZodType<Entry>) {
    this.#folder = stateFolder("ledger", name, digest(account));
    this.#schema = schema;
  }

  async get(key: string): Promise<Entry | undefined> {
    return (await this.#read(this.#path(key)))?.[1];
  }

  async set(key: string, entry: Entry): Promise<void> {
    await mkdir(this.#folder, { recursive: true, mode: 0o700 });
    const draft = join(this.#folder, `${randomUUID()}.draft`);
    await writeFile(draft, JSON.stringify({ version: 1, key, entry }), { mode: 0o600 });
    await rename(draft, this.#path(key));
  }

  delete(key: string): Promise<void> {
    return rm(this.#path(key), { force: true });
  }

  async entries(): Promise<[key: string, entry: Entry][]> {
    const names = (await readdir(this.#folder).catch(unlessMissing)) ?? [];
    const entries: [string, Entry][] = [];
    for (const name of names.filter((name) => name.endsWith(".json"))) {
      const entry = await this.#read(join(this.#folder, name));
      if (entry) entries.push(entry);
    }
    return entries;
  }

  #path(key: string): string {
    return join(this.#folder, `${digest(key)}.json`);
  }

  async #read(path: string): Promise<[string, Entry] | undefined> {
    const text = await readFile(path, "utf8").catch(unlessMissing);
    if (text === undefined) return undefined;
    try {
      const { key, entry } = fileSchema.parse(JSON.parse(text));
      return [key, this.#schema.parse(entry)];
    } catch (cause) {
      const message = `${path} is damaged, or from a later Guesthouse. Upgrade, or delete it to forget that sandbox.`;
      throw new GuesthouseError("backend_error", message, { cause });
    }
  }
}

function digest(text: string): string {
  return createHash("sha256").update(text).digest("hex").slice(0, 32);
}

function unlessMissing(error: unknown): undefined {
  if (!hasCode(error, "ENOENT")) throw error;
}
