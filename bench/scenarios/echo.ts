import assert from "node:assert/strict";
import { createEnvironment } from "../../src/index.ts";
import { type BenchBackend, docker, local, ssh } from "../backends.ts";
import { type Contender, lab, race, type Scenario } from "../harness.ts";
import { localExec, startPeerContainer } from "../peers.ts";

function echo(execute: (command: string) => Promise<string>): Contender {
  return { run: async () => assert.equal(await execute("echo hi"), "hi\n") };
}

function warmEcho(backend: BenchBackend): Scenario {
  const name = `warm echo, ${backend.name}`;
  return {
    name,
    needs: backend.needs,
    async *run() {
      await using env = await createEnvironment(backend.options);
      const ours = echo(async (command) => (await env.execute(command)).output);
      yield await race({
        name,
        ours,
        peer: { name: "local execFile", ...echo(localExec) },
        target: { timesPeerAtMost: 1.25 },
        rounds: 300,
      });
      if (backend !== docker) return;

      await using container = await startPeerContainer(lab.pythonImage);
      yield await race({
        name,
        ours,
        peer: { name: "dockerode exec", ...echo((command) => container.exec(["bash", "-c", command])) },
        target: { timesFaster: 10 },
      });
    },
  };
}

export default [local, docker, ssh].map(warmEcho);
