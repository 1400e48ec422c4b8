import { createReadStream } from "node:fs";
import { expect, test } from "vitest";
import { until } from "../../src/conformance/case.ts";
import { inheritedVariables, LocalEnvironment, startChildProcess } from "../../src/index.ts";
import { temporaryFolder } from "../support/processes.ts";

/** The local backend, after `ulimit` with these arguments. */
async function limited(limit) {
  class Limited extends LocalEnvironment {
    async open() {
      const prefix = ["sh", "-c", `ulimit ${limit}; exec "$@"`, "sh"];
      const startProcess = (argv) => startChildProcess([...prefix, ...argv], { env: inheritedVariables() });
      return { ...(await super.open()), startProcess };
    }
  }
  return new Limited({ autoSourceBashrc: false, cwd: await temporaryFolder() });
}

test("a low soft limit on open files holds for each command, and not for how many run at once", async () => {
  await using env = await limited("-S -n 64");
  const command = (n) => `: > ${n}; until [ -e go ]; do sleep 0.2; done; ulimit -n`;
  const results = Promise.all(Array.from({ length: 16 }, (_, n) => env.execute(command(n))));
  await Promise.race([results, until("all have started", async () => (await env.files.list()).length === 16)]);
  await env.files.write("go", "");
  expect(new Set((await results).map(({ output }) => output))).toEqual(new Set(["64\n"]));
});

test("past a hard limit on open files a call says so, and the environment goes on", async () => {
  await using env = await limited("-n 40");
  const stop = new AbortController();
  const calls = Array.from({ length: 8 }, () => env.execute("sleep 300", { signal: stop.signal }));
  await expect(Promise.all(calls)).rejects.toMatchObject({
    code: "EMFILE",
    message: expect.stringContaining("Run fewer commands"),
  });
  stop.abort();
  await Promise.allSettled(calls);
  expect((await env.execute("echo ok")).output).toBe("ok\n");
});

test("a stream that fails while the sandbox starts fails its call, and not the process", async () => {
  await using env = await limited("-c 0");
  const missing = () => createReadStream(`${env.options.cwd}/missing`);
  const calls = [env.files.write("a", missing()), env.execute("cat", { stdin: missing() })];
  expect(await Promise.allSettled(calls)).toMatchObject([
    { reason: { code: "ENOENT" } },
    { reason: { code: "ENOENT" } },
  ]);
});
