import assert from "node:assert/strict";
import { z } from "zod";
import { Host } from "../../src/host/index.ts";
import { createEnvironment } from "../../src/index.ts";
import { docker } from "../backends.ts";
import { type Contender, lab, medianTimes, race, type Scenario } from "../harness.ts";
import { startPeerContainer } from "../peers/dockerode.ts";

const CALLS = 200;

function confinedRun(host: Host, code: string, expected: unknown): Contender {
  return {
    async run() {
      const { result, error, confinement } = await host.run({ code });
      assert.deepEqual([result, error, confinement?.profile], [expected, null, "native"]);
    },
  };
}

/** Runs go back to back, so that each pays for the fork of the next and the end of the last. */
function againstColdPython(name: string, preload: string[], code: string, timesFaster: number): Scenario {
  return {
    name,
    needs: docker.needs,
    async *run() {
      await using environment = await createEnvironment(docker.options);
      await using host = new Host({ environment, preload });
      await using container = await startPeerContainer(lab.pythonImage);
      const cold = async () => assert.equal(await container.exec(["python3", "-c", `${code}\nprint(result)`]), "3\n");
      yield await race({
        name,
        ours: confinedRun(host, code, 3),
        peer: { name: "python3 by dockerode exec", run: cold },
        target: { timesFaster },
        rounds: 3,
        runsPerTurn: 15,
        charted: preload.length === 0,
      });
    },
  };
}

const capabilityCall: Scenario = {
  name: "capability call, Docker",
  needs: docker.needs,
  async *run() {
    await using environment = await createEnvironment(docker.options);
    const next = { name: "next_of", input: z.object({ n: z.int() }), handler: ({ n }: { n: number }) => n + 1 };
    await using host = new Host({ environment, capabilities: [next] });
    const { files } = (await environment.session()).driver;
    const calls = confinedRun(host, `result = 0\nwhile result < ${CALLS}: result = next_of(n=result)`, CALLS);
    const roundTrips = {
      async run() {
        for (let trip = 0; trip < CALLS; trip++) await files.stat("/");
      },
    };
    const [ours = Number.NaN, bare = Number.NaN] = await medianTimes([calls, roundTrips], { rounds: 20 });
    yield {
      name: this.name,
      unit: "ms",
      ours: ours / CALLS,
      peer: { name: "bare round trip", value: bare / CALLS },
      target: { timesPeerAtMost: 3 },
    };
  },
};

export default [
  againstColdPython("a trivial confined Run, Docker", [], "result = 1 + 2", 15),
  againstColdPython(
    "confined Run with numpy preloaded, Docker",
    ["numpy"],
    "import numpy\nresult = int(numpy.arange(3).sum())",
    20,
  ),
  capabilityCall,
];
