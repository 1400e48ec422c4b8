import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import { afterAll, expect, onTestFailed, test } from "vitest";
import { FLOODS } from "./floods.ts";

const HEAP_MIB = 128;

let host: ChildProcess | undefined;
afterAll(() => host?.kill("SIGKILL"));

test.each(FLOODS.map((flood, index) => [flood.driver, flood.name, index]))(
  "the host outlasts a sandbox of the %s driver that sends %s",
  async (_driver, _name, index) => {
    host ??= fork(new URL("floods-main.ts", import.meta.url), {
      execArgv: ["--import", "tsx", "--expose-gc", `--max-old-space-size=${HEAP_MIB}`],
    });
    onTestFailed(() => {
      host.kill("SIGKILL");
      host = undefined;
    });
    host.send(index);
    const died = new AbortController();
    const [reply] = await Promise.race(["message", "exit"].map((event) => once(host, event, { signal: died.signal })));
    died.abort();
    expect(reply, "the host died").toMatchObject({ ending: expect.any(String) });
    expect(reply.ending).toMatch(FLOODS[index].ends);
    expect(reply.heldMiB).toBeLessThan(FLOODS[index].heldMiB);
  },
);
