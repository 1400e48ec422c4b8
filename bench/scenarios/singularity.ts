import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { promisify } from "node:util";
import { createEnvironment } from "../../src/index.ts";
import { lab, race, type Scenario } from "../harness.ts";

const name = "warm echo, Apptainer";

const apptainer = (...args: string[]) => promisify(execFile)("apptainer", ["--quiet", ...args]);

export default {
  name,
  needs: ["apptainer"],
  async *run() {
    await using env = await createEnvironment({ backend: "singularity", image: lab.apptainerImage });
    const instance = `peer-${randomUUID()}`;
    await apptainer("instance", "start", "--userns", "--containall", "--no-home", lab.apptainerImage, instance);
    const exec = () => apptainer("exec", "--userns", "--pwd", "/", `instance://${instance}`, "bash", "-c", "echo hi");
    try {
      yield await race({
        name,
        ours: { run: async () => assert.equal((await env.execute("echo hi")).output, "hi\n") },
        peer: { name: "apptainer exec, instance", run: async () => assert.equal((await exec()).stdout, "hi\n") },
        target: { timesFaster: 15 },
        rounds: 30,
        charted: true,
      });
    } finally {
      await apptainer("instance", "stop", instance);
    }
  },
} satisfies Scenario;
