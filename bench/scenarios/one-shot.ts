import assert from "node:assert/strict";
import { createEnvironment } from "../../src/index.ts";
import { lab, race, type Scenario } from "../harness.ts";
import { startPeerContainer } from "../peers/dockerode.ts";

const COMMANDS = 10;

function oneShotEcho(stdinMode: "auto" | "heredoc"): Scenario {
  const name = `one-shot echo, busybox in Docker, ${stdinMode === "heredoc" ? "heredoc" : "stdin"}`;
  return {
    name,
    needs: ["docker"],
    async *run() {
      await using env = await createEnvironment({ backend: "docker", image: lab.busyboxImage, stdinMode });
      const echo = async () => assert.equal((await env.execute("echo hi")).output, "hi\n");

      const { sandbox } = await env.session();
      const startProcess = sandbox.startProcess.bind(sandbox);
      let calls = 0;
      sandbox.startProcess = (argv, signal) => {
        calls++;
        return startProcess(argv, signal);
      };
      for (let count = 0; count < COMMANDS; count++) await echo();
      yield { name: `${name}: backend calls`, unit: "count", ours: calls / COMMANDS, target: { atMost: 1 } };

      await using container = await startPeerContainer(lab.busyboxImage);
      const exec = async () => assert.equal(await container.exec(["sh", "-c", "echo hi"]), "hi\n");
      yield await race({ name, ours: { run: echo }, peer: { name: "dockerode exec", run: exec }, rounds: 15 });
    },
  };
}

export default [oneShotEcho("auto"), oneShotEcho("heredoc")];
