import { hash } from "node:crypto";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { expect } from "vitest";
import type { Dice } from "./dice.ts";

export type Digests = Record<string, string>;

/** Each call of the result writes new bytes to the same files: many small ones, and one of several frames. */
export function fileWriter(dice: Dice) {
  const sizes = [300_000 + dice.below(500_000), ...Array.from({ length: 40 }, () => 1 + dice.below(4000))];
  return (root: string) => {
    for (const [index, size] of sizes.entries()) {
      const path = join(root, `folder-${index % 3}`, `file-${index}`);
      fs.mkdirSync(dirname(path), { recursive: true });
      fs.writeFileSync(path, dice.bytes(size));
    }
    return digestsOf(root);
  };
}

/** All that is under `root`, hidden or not. */
export function digestsOf(root: string, change = (bytes: Buffer) => bytes): Digests {
  const describe = (path: string) =>
    fs.statSync(path).isDirectory() ? "folder" : hash("sha1", change(fs.readFileSync(path)));
  return Object.fromEntries(
    fs.readdirSync(root, { recursive: true }).map((name) => [name, describe(join(root, name))]),
  );
}

/** Each file is whole, in one version or the other. None is missing, and none has been added. */
export function expectEither(root: string, before: Digests, after: Digests) {
  const found = digestsOf(root);
  const nearest = Object.keys(before).map((name) => [name, found[name] === after[name] ? after[name] : before[name]]);
  expect(found).toEqual(Object.fromEntries(nearest));
}
