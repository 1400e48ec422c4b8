import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { KubernetesEnvironment } from "../../src/index.ts";
import { lab, race, type Scenario } from "../harness.ts";

const name = "warm echo, Kubernetes";

export default {
  name,
  needs: ["kubernetes"],
  async *run() {
    await using env = new KubernetesEnvironment({ kubeconfig: lab.kubeconfig, image: lab.pythonImage, network: true });
    await env.start();
    const args = ["--kubeconfig", lab.kubeconfig, "exec", `guesthouse-${env.id}`, "--", "bash", "-c", "echo hi"];
    const exec = () => promisify(execFile)("kubectl", args);
    yield await race({
      name,
      ours: { run: async () => assert.equal((await env.execute("echo hi")).output, "hi\n") },
      peer: { name: "kubectl exec", run: async () => assert.equal((await exec()).stdout, "hi\n") },
      target: { timesFaster: 20 },
      rounds: 30,
      charted: true,
    });
  },
} satisfies Scenario;
