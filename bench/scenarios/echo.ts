import { type BenchBackend, docker, local, openGuesthouse, ssh } from "../backends.ts";
import { type Contender, lab, type Row, race, raceAll, type Scenario } from "../harness.ts";
import { childProcess } from "../peers/child-process.ts";
import { openDockerode } from "../peers/dockerode.ts";
import { openAgentsSdk, openNodeSsh } from "../peers/installed.ts";
import { openOpenSsh } from "../peers/openssh.ts";
import { echoOn, type SshServer } from "../peers/shell.ts";
import { openTestcontainers } from "../peers/testcontainers.ts";
import { DELAY_MS, openSlowLink } from "../slow-link.ts";

/** In turns, our next shell starts while the peer runs, as it would during a model's turn. Back to back it cannot. */
function besideExecFile(backend: BenchBackend): Scenario {
  const name = `warm echo, ${backend.name}`;
  return {
    name: `${name}, beside execFile`,
    needs: backend.needs,
    async *run() {
      await using shell = await openGuesthouse(backend.options);
      const heat = {
        ours: echoOn(shell),
        peer: { name: "local execFile", ...echoOn(childProcess) },
        target: { timesPeerAtMost: 1.25 },
      };
      yield await race({ ...heat, name, rounds: 200 });
      const charted = backend === local;
      yield await race({ ...heat, name: `${name}, back to back`, rounds: 6, runsPerTurn: 50, charted });
    },
  };
}

const besideDockerPeers: Scenario = {
  name: "warm echo, Docker",
  needs: docker.needs,
  async *run() {
    await using ours = await openGuesthouse(docker.options);
    await using dockerode = await openDockerode(lab.pythonImage);
    await using testcontainers = await openTestcontainers(lab.pythonImage);
    await using agents = await openAgentsSdk(lab.pythonImage);
    const peers = [
      { name: "dockerode exec", ...echoOn(dockerode), target: { timesFaster: 10 } },
      { name: "testcontainers", ...echoOn(testcontainers) },
      { name: "OpenAI Agents SDK", ...echoOn(agents) },
    ];
    yield* await raceAll({ name: this.name, ours: echoOn(ours), peers, rounds: 40, charted: true });
  },
};

async function raceOverSsh(name: string, server: SshServer, roundTrip?: Contender): Promise<Row[]> {
  await using ours = await openGuesthouse({ ...ssh.options, ...server });
  await using nodeSsh = await openNodeSsh(server);
  await using openSsh = await openOpenSsh(server);
  const peers = [
    { name: "node-ssh, setNoDelay", ...echoOn(nodeSsh) },
    { name: "OpenSSH, ControlMaster", ...echoOn(openSsh) },
    // A second round trip would make it 2 or more.
    ...(roundTrip ? [{ name: "one bare round trip", ...roundTrip, target: { timesPeerAtMost: 1.5 } }] : []),
  ];
  return await raceAll({ name, ours: echoOn(ours), peers, rounds: 30, charted: true });
}

const besideSshPeers: Scenario = {
  name: "warm echo, SSH",
  needs: ssh.needs,
  async *run() {
    yield* await raceOverSsh(this.name, lab.ssh);
    using link = await openSlowLink();
    yield* await raceOverSsh(`${this.name} with ${DELAY_MS} ms of delay`, link.ssh, link.roundTrip);
  },
};

export default [...[local, docker, ssh].map(besideExecFile), besideDockerPeers, besideSshPeers];
