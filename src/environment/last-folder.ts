import { mkdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { z } from "zod";
import { digest } from "./digest.ts";
import { hasCode, messageOf } from "./errors.ts";
import type { Owner, Session } from "./lifecycle.ts";
import { cwdOf, toRaw } from "./shell/state.ts";
import { stateFolder } from "./user-folders.ts";

const recordSchema = z.object({ version: z.literal(1), cwd: z.string().startsWith("/") });

/**
 * Remembers the shell's folder in a persistent sandbox, for a later process. It is kept on the host, since no place
 * lasts in every kind of sandbox. Variables may be secret, so they are not kept.
 */
export class LastFolder {
  readonly #owner: Owner;
  readonly #session: Session;
  readonly #firstCwd: string;
  readonly #path: string;

  constructor(owner: Owner, session: Session) {
    this.#owner = owner;
    this.#session = session;
    this.#firstCwd = cwdOf(session.state);
    // With the first folder in the key, a changed `cwd` option takes effect.
    const key = digest([owner.backend.name, session.sandbox.id, owner.options.taskId, this.#firstCwd]);
    this.#path = stateFolder("folders", `${key}.json`);
  }

  async restore(): Promise<void> {
    try {
      const { cwd } = recordSchema.parse(JSON.parse(await readFile(this.#path, "utf8")));
      await this.#session.driver.files.stat(cwd);
      this.#session.state = { ...this.#session.state, cwd: toRaw(cwd) };
    } catch (error) {
      if (!hasCode(error, "ENOENT")) this.#owner.warn(`The last folder could not be restored: ${messageOf(error)}`);
    }
  }

  async save(): Promise<void> {
    const cwd = cwdOf(this.#session.state);
    const staged = `${this.#path}.${this.#owner.id}`;
    try {
      if (cwd === this.#firstCwd) return await rm(this.#path, { force: true });
      await mkdir(dirname(this.#path), { recursive: true, mode: 0o700 });
      await writeFile(staged, JSON.stringify({ version: 1, cwd } satisfies z.input<typeof recordSchema>));
      await rename(staged, this.#path);
    } catch (error) {
      this.#owner.warn(`The current folder could not be saved for next time: ${messageOf(error)}`);
    }
  }
}
