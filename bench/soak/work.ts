import assert from "node:assert/strict";
import { z } from "zod";
import type { Environment, Host } from "../../src/index.ts";

/** One item of work. `signal` outlives them all, as a program's own would. */
type Item<On> = (on: On, n: number, signal: AbortSignal) => Promise<void>;

/** Each kind of item, and how often in a hundred it comes. */
type Mix<On> = [share: number, item: Item<On>][];

function drawFrom<On>(mix: Mix<On>): Item<On> {
  const deck = mix.flatMap(([share, item]) => Array.from({ length: share }, () => item));
  assert.equal(deck.length, 100);
  // A stride that shares no factor with 100 visits every card, and keeps the kinds mixed.
  return async (on, n, signal) => deck[(n * 37) % deck.length]?.(on, n, signal);
}

function prints(command: (n: number) => string): Item<Environment> {
  return async (env, n, signal) => assert.equal((await env.execute(command(n), { signal })).output, `${n}\n`);
}

export const command = drawFrom<Environment>([
  [65, prints((n) => `echo ${n}`)],
  [10, prints((n) => `cd /tmp; export N=${n}; f() { echo ${n}; }; f`)],
  [5, prints((n) => `echo ${n} | cat >&2`)],
  [2, prints((n) => `(setsid sleep 0.01 &); echo ${n}`)],
  [10, async (env, n) => assert.equal((await env.execute(`exit ${n % 100}`)).returncode, n % 100)],
  [5, async (env, n) => assert.equal((await env.execute("cat", { stdin: `${n}` })).output, `${n}`)],
  [1, async (env) => assert.equal((await env.execute("head -c 300000 /dev/zero")).outputBytes, 300_000)],
  [1, async (env) => assert.equal((await env.execute("sleep 60", { timeoutMs: 10 })).status, "timed_out")],
  [
    1,
    async (env) => {
      const stop = new AbortController();
      const { status } = await env.execute("echo; sleep 60", { signal: stop.signal, onStdout: () => stop.abort() });
      assert.equal(status, "cancelled");
    },
  ],
]);

export const capabilities = [{ name: "same", input: z.object({ n: z.int() }), handler: ({ n }: { n: number }) => n }];

function returnsInput(code: string): Item<Host> {
  return async (host, n, signal) => {
    const { result, error } = await host.run({ code, inputs: { n } }, { signal });
    assert.deepEqual([result, error], [n, null]);
  };
}

function fails(code: string): Item<Host> {
  return async (host) => assert.equal((await host.run({ code })).disposition, "guest_error");
}

export const run = drawFrom<Host>([
  [65, returnsInput("result = inputs['n']")],
  [20, returnsInput("result = same(n=inputs['n'])")],
  [8, returnsInput("print('x' * 10000); open('scratch', 'w').write('x'); result = inputs['n']")],
  [5, fails("raise ValueError('on purpose')")],
  [1, fails("import os; os._exit(3)")],
  [
    1,
    async (host) => {
      const { disposition } = await host.run(
        { code: "import time; time.sleep(60)" },
        { signal: AbortSignal.timeout(50) },
      );
      assert.match(disposition, /^(cancelled|not_started)$/);
    },
  ],
]);
