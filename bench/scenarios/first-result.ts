import { docker, openGuesthouse, ssh } from "../backends.ts";
import { type Contender, lab, type Row, raceAll, type Scenario } from "../harness.ts";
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

const onDocker: Scenario = {
  name: "first result, Docker",
  needs: docker.needs,
  async *run() {
    const image = lab.pythonImage;
    const peers = [
      { name: "dockerode", ...firstResult(() => openDockerode(image)) },
      { name: "testcontainers", ...firstResult(() => openTestcontainers(image)), target: { timesPeerAtMost: 1 } },
      { name: "OpenAI Agents SDK", ...firstResult(() => openAgentsSdk(image)) },
    ];
    const ours = firstResult(() => openGuesthouse(docker.options));
    yield* await raceAll({ name: this.name, ours, peers, rounds: 9, charted: true });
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

export default [onDocker, overSsh];
