import assert from "node:assert/strict";
import { createHash, randomBytes } from "node:crypto";
import { PassThrough, Readable } from "node:stream";
import type { Case } from "./case.ts";

export const inputCases: Case[] = [
  {
    name: "a command may end in a heredoc, a comment or a backslash, or be empty",
    async run({ check }) {
      await check("cat > f <<'E'\nhi $HOME\nE", { output: "" });
      await check("cat f # note", { stdout: "hi $HOME\n" });
      await check("", { output: "" });
      await check("# only a note", { output: "" });
      await check("echo a \\\n", { stdout: "a\n" });
    },
  },
  {
    name: "a command's text arrives as it was written, with no arguments",
    async run({ check }) {
      const text = ' "$x" `y` \\n ! %s \t\r\x01\x7f é 日本 🙂 \n\n';
      await check(`printf %s '${text}'; echo "$#"`, { stdout: `${text}0\n` });
    },
  },
  {
    name: "a command may be longer than an argument",
    async run({ check }) {
      await check(`printf %s ${"x".repeat(300_000)} | wc -c | tr -d ' '`, { stdout: "300000\n" });
    },
  },
  {
    name: "with no stdin, a reader ends at once, and there is no terminal",
    async run({ check }) {
      await check("cat; read line || echo end; [ -t 0 ] || [ -t 1 ] || echo plain", { stdout: "end\nplain\n" });
    },
  },
  {
    name: "stdin feeds the whole command, unchanged",
    async run({ check }) {
      await check(
        'read -r first; cat > f && cat f; echo "[$first]"',
        { stdout: "b\n\nc[a]\n" },
        { stdin: "a\nb\n\nc" },
      );
      await check("cat; echo end", { stdout: "end\n" }, { stdin: "" });
    },
  },
  {
    name: "stdin may be large and binary",
    async run({ check }) {
      const stdin = randomBytes(5_000_000);
      const { stdout } = await check("sha256sum 2>/dev/null || shasum -a 256", {}, { stdin });
      assert.equal(stdout.slice(0, 64), createHash("sha256").update(stdin).digest("hex"));
    },
  },
  {
    name: "stdin may be a stream",
    async run({ check }) {
      await check("cat", { stdout: "one€two" }, { stdin: Readable.from(["one", Buffer.from("€"), "two"]) });
    },
  },
  {
    name: "unread stdin is no error",
    async run({ check }) {
      await check("exit 5", { returncode: 5, output: "" }, { stdin: "x".repeat(3_000_000) });
    },
  },
  {
    name: "a stream that never ends does not hold the call",
    async run({ check }) {
      const stdin = new PassThrough();
      stdin.write("first\n");
      await check('read -r line; echo "$line"', { stdout: "first\n" }, { stdin });
    },
  },
  {
    name: "a stream that fails is never taken for the whole input",
    async run({ env, check }) {
      async function* stdin() {
        yield "half";
        throw new Error("the source broke");
      }
      await assert.rejects(env.execute("cat > part && touch whole", { stdin: stdin() }), /the source broke/);
      await check("[ ! -e whole ]");
    },
  },
];
