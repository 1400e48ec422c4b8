import { docker, local, openGuesthouse, ssh } from "../backends.ts";
import { type Contender, lab, type Row, race, raceAll, type Scenario } from "../harness.ts";
import { childProcess } from "../peers/child-process.ts";
import { openDockerode } from "../peers/dockerode.ts";
import { openAgentsSdk, openNodeSsh } from "../peers/installed.ts";
import { openOpenSsh } from "../peers/openssh.ts";
import { echoOn, type Shell, type SshServer } from "../peers/shell.ts";
import { openTestcontainers } from "../peers/testcontainers.ts";
import { DELAY_MS, openSlowLink } from "../slow-link.ts";

/** From nothing to the output of one command, with modules loaded. Cleaning up is off the clock. */
function firstResult(open: () => Promise<Shell>): Contender {
  let shell: Shell | undefined;
  return {
    async run() {
      shell = await open();
      await echoOn(shell).run();
    },
    after: () => shell?.[Symbol.asyncDispose](),
  };
}

/** What the resident's start adds on any backend. */
const onLocal: Scenario = {
  name: "first result, local",
  async *run() {
    const ours = firstResult(() => openGuesthouse(local.options));
    yield await race({ name: this.name, ours, peer: { name: "local execFile", ...echoOn(childProcess) }, rounds: 7 });
  },
};

const onDocker: Scenario = {
  name: "first result, Docker",
  needs: docker.needs,
  async *run() {
    const image = lab.pythonImage;
    const peers = [
      {
        name: "testcontainers, its defaults",
        ...firstResult(() => openTestcontainers(image)),
        target: { timesPeerAtMost: 1 },
      },
      // Ours has no network by default. The others do without too, so that none pays for setting one up.
      { name: "testcontainers, no network", ...firstResult(() => openTestcontainers(image, "none")) },
      { name: "dockerode", ...firstResult(() => openDockerode(image)) },
      { name: "OpenAI Agents SDK", ...firstResult(() => openAgentsSdk(image)) },
    ];
    const ours = firstResult(() => openGuesthouse(docker.options));
    yield* await raceAll({ name: this.name, ours, peers, rounds: 7, charted: true });
  },
};

function raceOverSsh(name: string, server: SshServer, rounds: number): Promise<Row[]> {
  const peers = [
    { name: "node-ssh, setNoDelay", ...firstResult(() => openNodeSsh(server)) },
    { name: "OpenSSH", ...firstResult(() => openOpenSsh(server)) },
  ];
  const ours = firstResult(() => openGuesthouse({ ...ssh.options, ...server }));
  return raceAll({ name, ours, peers, rounds, charted: server === lab.ssh });
}

const overSsh: Scenario = {
  name: "first result, SSH",
  needs: ssh.needs,
  async *run() {
    yield* await raceOverSsh(this.name, lab.ssh, 5);
    using link = await openSlowLink();
    yield* await raceOverSsh(`${this.name} with ${DELAY_MS} ms of delay`, link.ssh, 3);
  },
};

export default [onLocal, onDocker, overSsh];
