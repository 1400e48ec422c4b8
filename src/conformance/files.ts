import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { Readable } from "node:stream";
import type { Case } from "./case.ts";

export const fileCases: Case[] = [
  {
    name: "bytes come back as they were written, whole or in part",
    async run({ env }) {
      const data = randomBytes(3_000_000);
      await env.files.write("new/folder/a.bin", data);
      assert.ok(data.equals(await env.files.read("new/folder/a.bin")));
      assert.deepEqual(
        await env.files.read("new/folder/a.bin", { offset: 70_000, length: 9 }),
        data.subarray(70_000, 70_009),
      );
      await env.files.write("empty", "");
      assert.deepEqual(await env.files.read("empty"), Buffer.alloc(0));
    },
  },
  {
    name: "files and commands share the folder and the home",
    async run({ env, check }) {
      await check("mkdir sub && cd sub && printf é > made");
      assert.equal(String(await env.files.read("made")), "é");
      await env.files.write("../run.sh", Readable.from(["#!/bin/sh\n", "echo ran"]), { mode: 0o755 });
      await check("../run.sh", { stdout: "ran\n" });
      await assert.rejects(env.files.stat("~/no-such-file"), ({ message }: Error) => !message.includes("~"));
    },
  },
  {
    name: "any name stays a name",
    async run({ env }) {
      const names = ["-rf", " a b ", "$(touch stray)", "*", "line\nbreak\n", "q'\"\\", "日本語🙂"].sort();
      for (const name of names) await env.files.write(name, name);
      assert.deepEqual(
        (await env.files.list()).map(({ name }) => name),
        names,
      );
      for (const name of names) assert.equal(String(await env.files.read(name)), name);
      await env.files.remove("*");
      assert.equal((await env.files.list()).length, names.length - 1);
    },
  },
  {
    name: "list describes a link itself, and stat follows it",
    async run({ env, check }) {
      await check(
        "printf abc > .file; chmod 640 .file; TZ=UTC touch -t 200109090146.40 .file; ln -s .file link; mkdir dir",
      );
      const listed = (await env.files.list(".")).map(({ name, type }) => `${name} ${type}`);
      assert.deepEqual(listed, [".file file", "dir directory", "link symlink"]);
      assert.deepEqual(await env.files.stat("link"), {
        name: "link",
        type: "file",
        size: 3,
        mode: 0o640,
        mtimeMs: 1e12,
      });
    },
  },
  {
    name: "a write keeps the file's mode, and goes through a link",
    async run({ env, check }) {
      await check("echo old > file; chmod 750 file; ln -s file link");
      await env.files.write("link", "new");
      await check("cat file; [ -L link ]", { stdout: "new" });
      assert.equal((await env.files.stat("file")).mode, 0o750);
    },
  },
  {
    name: "a write that fails halfway leaves the old file, and nothing else",
    async run({ env, check }) {
      async function* data() {
        yield "half";
        throw new Error("the source broke");
      }
      await env.files.write("file", "old");
      await assert.rejects(env.files.write("file", data()), /the source broke/);
      await check("cat file; ls -A", { stdout: "oldfile\n" });
    },
  },
  {
    name: "remove takes a full folder only when asked, and never follows a link",
    async run({ env, check }) {
      await check("mkdir -p full/deep empty kept; touch kept/file; ln -s kept link; ln -s ../kept full/link");
      await assert.rejects(env.files.remove("full"), { code: "ENOTEMPTY" });
      await env.files.remove("empty");
      await env.files.remove("link", { recursive: true });
      await env.files.remove("full", { recursive: true });
      await check("find . | sort", { stdout: ".\n./kept\n./kept/file\n" });
    },
  },
  {
    name: "failures have Node's codes, and name the path",
    async run({ env, check }) {
      const { files } = env;
      await check("mkdir dir; touch file; mkfifo pipe");
      for (const action of ["read", "list", "stat", "remove"] as const) {
        await assert.rejects(files[action]("missing"), { name: "GuesthouseError", code: "ENOENT", message: /missing/ });
      }
      await assert.rejects(files.read("dir"), { code: "EISDIR" });
      await assert.rejects(files.write("dir", "x"), { code: "EISDIR" });
      await assert.rejects(files.list("file"), { code: "ENOTDIR" });
      await assert.rejects(files.write("file/below", "x"), { code: "ENOTDIR" });
      await assert.rejects(files.read("pipe"), { code: "EINVAL" });
    },
  },
  {
    name: "files obey the same permissions as commands",
    async run({ env, check }) {
      const { stdout } = await check("echo text > locked; chmod 000 locked; cat locked 2>/dev/null; :");
      const read = await env.files.read("locked").then(String, ({ code }: { code: string }) => code);
      assert.equal(read, stdout || "EACCES");
    },
  },
];
