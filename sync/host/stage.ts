import { randomBytes } from "node:crypto";
import { closeSync, mkdirSync, openSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { isAlive } from "../../src/environment/is-alive.ts";
import { keyOf } from "../lock.ts";
import { type Content, STAGING_PREFIX } from "../side.ts";
import { diskPath, turnIsOver, yieldTurn } from "./disk.ts";

/** A private folder in which incoming files wait, named by number. No name that the sandbox chose is used here. */
export class Stage implements Disposable {
  readonly #folder: string;

  constructor(parent: string) {
    const prefix = `${STAGING_PREFIX}${keyOf(hostname()).slice(0, 8)}-`;
    mkdirSync(diskPath(parent, ""), { recursive: true });
    for (const name of readdirSync(diskPath(parent, ""), "latin1")) {
      const abandoned = name.startsWith(prefix) && !isAlive(Number.parseInt(name.slice(prefix.length), 10));
      if (abandoned) rmSync(diskPath(parent, name), { recursive: true, force: true });
    }
    this.#folder = `${parent}/${prefix}${process.pid}-${randomBytes(4).toString("hex")}`;
    mkdirSync(diskPath(this.#folder, ""), 0o700);
  }

  path(index: number): string | Buffer {
    return diskPath(this.#folder, String(index));
  }

  async write({ index, body }: Content, mode: number): Promise<void> {
    const fd = openSync(this.path(index), "wx", mode);
    try {
      for await (const chunk of Buffer.isBuffer(body) ? [body] : body) writeFileSync(fd, chunk);
    } finally {
      closeSync(fd);
    }
    if (turnIsOver()) await yieldTurn();
  }

  [Symbol.dispose](): void {
    rmSync(diskPath(this.#folder, ""), { recursive: true, force: true });
  }
}
