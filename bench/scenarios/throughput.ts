import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import type { Readable } from "node:stream";
import { createEnvironment } from "../../src/index.ts";
import { type BenchBackend, docker, ssh } from "../backends.ts";
import { lab, type Peer, type Row, race, type Scenario } from "../harness.ts";
import { startPeerContainer } from "../peers/dockerode.ts";
import { openOpenSsh } from "../peers/openssh.ts";

const BYTES = 500_000_000;
const FLOOD = `head -c ${BYTES} /dev/zero`;

async function drain(stream: Readable): Promise<void> {
  let size = 0;
  for await (const chunk of stream) size += chunk.length;
  assert.equal(size, BYTES);
}

async function raceStreams(backend: BenchBackend, peer: Peer): Promise<Row> {
  await using env = await createEnvironment(backend.options);
  const ours = { run: async () => drain((await env.spawn(FLOOD)).stdout) };
  const name = `500 MB from a live process, ${backend.name}`;
  return await race({ name, ours, peer, rounds: 3, warmUp: 0, charted: backend === docker });
}

const onDocker: Scenario = {
  name: "streamed output, Docker",
  needs: docker.needs,
  async *run() {
    await using peer = await startPeerContainer(lab.pythonImage);
    const run = () => drain(spawn("docker", ["exec", peer.container.id, "sh", "-c", FLOOD]).stdout);
    // 70% of its throughput.
    yield await raceStreams(docker, { name: "docker exec", run, target: { timesPeerAtMost: 1.42 } });
  },
};

const overSsh: Scenario = {
  name: "streamed output, SSH",
  needs: ssh.needs,
  async *run() {
    await using openSsh = await openOpenSsh(lab.ssh);
    yield await raceStreams(ssh, { name: "OpenSSH", run: () => drain(openSsh.stream(FLOOD)) });
  },
};

export default [onDocker, overSsh];
