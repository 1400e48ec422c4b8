import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { Host } from "../../src/host/index.ts";
import { createEnvironment } from "../../src/index.ts";
import { median, medianTimes, type Scenario, time } from "../harness.ts";

const ROUNDS = 3;

async function runOn(host: Host): Promise<void> {
  const { result, error, confinement } = await host.run({ code: "result = 1 + 2" });
  assert.deepEqual([result, error, confinement?.profile], [3, null, "wasm"]);
}

export default {
  name: "trivial Run, WebAssembly Guest kept ready",
  async *run() {
    await using environment = await createEnvironment({ backend: "local" });
    await using host = new Host({ environment, profile: "wasm" });
    await runOn(host); // makes the image, if the cache has none

    const coldTimes: number[] = [];
    for (let round = 0; round < ROUNDS; round++) {
      await using fresh = new Host({ environment, profile: "wasm" });
      coldTimes.push(await time({ run: () => runOn(fresh) }));
    }
    const cold = median(coldTimes);

    // The pause stands for a model's turn, in which the next Guest gets ready.
    const ready = { before: () => sleep(1.5 * cold), run: () => runOn(host) };
    const [ours = Number.NaN] = await medianTimes([ready], { rounds: ROUNDS, warmUp: 1 });
    yield {
      name: this.name,
      unit: "ms",
      ours,
      peer: { name: "a Host's first Run", value: cold },
      target: { timesFaster: 5 },
    };
  },
} satisfies Scenario;
