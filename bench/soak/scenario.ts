import { setTimeout as sleep } from "node:timers/promises";
import Docker from "dockerode";
import { createEnvironment, type Environment, Host } from "../../src/index.ts";
import { docker } from "../backends.ts";
import { inParallel, median, type Row, type Scenario, type Target, type Unit } from "../harness.ts";
import { type Census, containerCensus, hostCensus } from "./census.ts";
import { capabilities, command, run } from "./work.ts";

const SAMPLES = 50;
const COMMANDS_PER_RUN = 10;
const PARALLEL = 2;
/** Long enough for background children to end, and for the next shell and Guest to get ready. */
const SETTLE_MS = 300;

interface Sample {
  host: Census;
  sandbox: Census;
  heap: number;
}

const FLAT: Record<keyof Census, [Unit, Target]> = {
  memory: ["bytes", { timesPeerAtMost: 1.05 }],
  descriptors: ["count", { timesPeerAtMost: 1 }],
  threads: ["count", { timesPeerAtMost: 1 }],
  processes: ["count", { timesPeerAtMost: 1 }],
  zombies: ["count", { atMost: 0 }],
};

/** Commands, and a tenth as many Runs, in one environment. What either side holds must stay flat. */
export function soak(commands: number): Scenario {
  return {
    name: `soak: ${commands.toLocaleString("en")} commands, and a tenth as many Runs`,
    needs: [...docker.needs, "linux"],
    async *run() {
      await using environment = await createEnvironment(docker.options);
      const samples = await takeSamples(environment, commands);
      yield compare("host's heap", samples, ({ heap }) => heap, ["bytes", { timesPeerAtMost: 1.02 }]);
      for (const side of ["host", "sandbox"] as const) {
        for (const key of Object.keys(FLAT) as (keyof Census)[]) {
          yield compare(`${side}'s ${key}`, samples, (sample) => sample[side][key], FLAT[key]);
        }
      }
    },
  };
}

async function takeSamples(environment: Environment, commands: number): Promise<Sample[]> {
  await using host = new Host({ environment, capabilities });
  const { State } = await new Docker().getContainer((await environment.session()).sandbox.id).inspect();
  const { signal } = new AbortController();
  const samples: Sample[] = [];
  let started = 0;
  const next = async () => {
    const n = started++;
    await command(environment, n, signal);
    if (n % COMMANDS_PER_RUN === 0) await run(host, n / COMMANDS_PER_RUN, signal);
  };
  while (samples.length < SAMPLES) {
    await inParallel(Math.round((commands * (samples.length + 1)) / SAMPLES) - started, PARALLEL, next);
    await sleep(SETTLE_MS);
    const sample = { heap: liveHeap(), host: hostCensus(), sandbox: containerCensus(State.Pid) };
    console.error(started, JSON.stringify(sample));
    samples.push(sample);
  }
  return samples;
}

function liveHeap(): number {
  if (!globalThis.gc) throw new Error("The soak needs Node's --expose-gc.");
  // Buffers that one collection has found dead are counted until the next.
  globalThis.gc();
  globalThis.gc();
  const { heapUsed, external } = process.memoryUsage();
  return heapUsed + external;
}

/**
 * The last fifth's median beside the second fifth's peak. In the first, caches fill and code is compiled. The peak
 * allows for the shell that is kept ready at some moments and not at others.
 */
function compare(
  what: string,
  samples: Sample[],
  read: (sample: Sample) => number,
  [unit, target]: [Unit, Target],
): Row {
  const fifth = (index: number) => samples.slice((index * SAMPLES) / 5, ((index + 1) * SAMPLES) / 5).map(read);
  const peer = { name: "early peak", value: Math.max(...fifth(1)) };
  return { name: `soak: ${what} at the end`, unit, ours: median(fifth(4)), peer, target };
}
