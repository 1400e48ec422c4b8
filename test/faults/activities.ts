// What a fault interrupts. Each prepares one call, and says what must hold however that call ends.
import * as fs from "node:fs";
import { expect } from "vitest";
import type { Dice } from "./dice.ts";
import { type Digests, digestsOf, expectEither } from "./files.ts";
import { LEDGER } from "./servers.ts";
import type { Outcome, User } from "./user.ts";

export interface Scene {
  user: User;
  dice: Dice;
  /** The two copies of the folder, and the ledger, as the test reaches them. */
  folders: { host: string; sandbox: string; ledger: string };
  /** Whether the sandbox's copy goes when the link breaks, with any edits that are not on the host yet. */
  disposable: boolean;
  rewrite(root: string): Digests;
}

export interface Call {
  perform(): Promise<Outcome>;
  /** What holds after any outcome, at once and for good. */
  verifyOnce?(outcome: Outcome): Promise<void> | void;
  /** What holds as soon as the call has ended. */
  verifyFiles(outcome: Outcome): void;
  /** What holds once a later sync has succeeded. */
  verifyMended?(): void;
}

function command({ user, dice, folders }: Scene): Call {
  const id = dice.bytes(8).toString("hex");
  const pieces = Array.from({ length: 10 }, () => dice.bytes(50_000));
  const stdin = Buffer.concat(pieces);
  const before = digestsOf(folders.host);
  const text = `echo ${id} >>${LEDGER}/ran; sleep 300 >/dev/null & cat`;
  return {
    perform: () => user.attempt("converse", text, pieces, { maxOutputBytes: 400_000 }),
    verifyOnce({ value, error }) {
      const times = fs.readFileSync(`${folders.ledger}/ran`, "utf8").split(id).length - 1;
      expect(value ? [1] : error.retryable ? [0] : [0, 1]).toContain(times);
    },
    verifyFiles({ value }) {
      expect(digestsOf(folders.host)).toEqual(before);
      if (!value) return;
      expect(value).toMatchObject({ returncode: 0, outputBytes: stdin.length });
      expect(Buffer.from(value.stdout.subarray(-100_000)).equals(stdin.subarray(-100_000))).toBe(true);
    },
  };
}

function push({ user, folders, rewrite }: Scene): Call {
  const edited = rewrite(folders.host);
  return {
    perform: () => user.attempt("push"),
    verifyFiles: () => expect(digestsOf(folders.host)).toEqual(edited),
    verifyMended: () => expect([digestsOf(folders.host), digestsOf(folders.sandbox)]).toEqual([edited, edited]),
  };
}

function pull({ user, folders, disposable, rewrite }: Scene): Call {
  const before = digestsOf(folders.host);
  const edited = rewrite(folders.sandbox);
  return {
    perform: () => user.attempt("pull"),
    verifyFiles: ({ value }) => expectEither(folders.host, value ? edited : before, edited),
    verifyMended() {
      expectEither(folders.host, disposable ? before : edited, edited);
      expect(digestsOf(folders.sandbox)).toEqual(digestsOf(folders.host));
    },
  };
}

const PROGRAM = `
import pathlib
shop.charge(id=inputs["id"])
for _ in range(6):
    workspace.list_files()
for path in pathlib.Path().glob("*/*"):
    data = path.read_bytes()
    path.write_bytes(data[1:] + data[:1])
result = inputs["id"]`;

function run({ user, dice, folders, rewrite }: Scene): Call {
  const id = dice.bytes(8).toString("hex");
  const before = rewrite(folders.host);
  const after = digestsOf(folders.host, (bytes) => Buffer.concat([bytes.subarray(1), bytes.subarray(0, 1)]));
  return {
    async perform() {
      const { disposition, result, error } = await user.must("run", { code: PROGRAM, inputs: { id } });
      if (disposition === "completed") return { value: result };
      // Neither is true of a Run: it is known not to have started, and its copy is not kept.
      expect(error.message).not.toMatch(disposition === "not_started" ? /may or may not/ : /next sync/);
      const typed = error.code !== "host_error";
      return { error: { ...error, typed, retryable: disposition === "not_started" } };
    },
    async verifyOnce({ value, error }) {
      const times = (await user.must("charges")).filter((charged) => charged === id).length;
      expect(value ? [1] : error.retryable ? [0] : [0, 1]).toContain(times);
    },
    verifyFiles: ({ value }) => expect(digestsOf(folders.host)).toEqual(value ? after : before),
  };
}

export const ACTIVITIES = { command, push, pull, Run: run };
