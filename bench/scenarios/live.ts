import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import type { Readable } from "node:stream";
import { z } from "zod";
import { createEnvironment } from "../../src/index.ts";
import { docker } from "../backends.ts";
import { lab, medianTimes, race, type Scenario } from "../harness.ts";
import { startPeerContainer } from "../peers.ts";

const STREAMED_BYTES = 500_000_000;
const FLOOD = `head -c ${STREAMED_BYTES} /dev/zero`;

async function drain(stream: Readable): Promise<void> {
  let size = 0;
  for await (const chunk of stream) size += chunk.length;
  assert.equal(size, STREAMED_BYTES);
}

const throughput: Scenario = {
  name: "streamed output",
  needs: docker.needs,
  async *run() {
    await using env = await createEnvironment(docker.options);
    await using peer = await startPeerContainer(lab.pythonImage);
    const dockerExec = () => spawn("docker", ["exec", peer.container.id, "sh", "-c", FLOOD]).stdout;
    yield await race({
      name: "stream 500 MB from a live process, Docker",
      ours: { run: async () => drain((await env.spawn(FLOOD)).stdout) },
      peer: { name: "docker exec", run: () => drain(dockerExec()) },
      target: { timesPeerAtMost: 1.42 }, // 70% of its throughput
      rounds: 5,
    });
  },
};

const keystroke: Scenario = {
  name: "keystroke",
  needs: docker.needs,
  async *run() {
    await using env = await createEnvironment(docker.options);
    const connection = await (await env.session()).driver.resident();
    const terminal = await env.spawn("stty raw -echo; printf ready; exec cat", { pty: true });
    await once(terminal.stdout, "data");
    const echo = { run: () => Promise.all([once(terminal.stdout, "data"), terminal.write("k")]) };
    yield await race({
      name: "a keystroke's echo, Docker",
      ours: echo,
      peer: { name: "bare round trip", run: () => connection.open("resident.hello:ping").result(z.null()) },
      target: { timesPeerAtMost: 3 },
      rounds: 500,
    });

    (await env.spawn("yes")).stdout.resume();
    const [flooded = Number.NaN] = await medianTimes([echo], { rounds: 300 });
    yield { name: "a keystroke's echo beside a flood, Docker", unit: "ms", ours: flooded, target: { atMost: 50 } };
  },
};

export default [throughput, keystroke];
