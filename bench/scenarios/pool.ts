import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { z } from "zod";
import { type Environment, EnvironmentPool, Host } from "../../src/index.ts";
import { docker } from "../backends.ts";
import { inParallel, lab, median, type Scenario, time } from "../harness.ts";
import { startPeerContainer } from "../peers/dockerode.ts";

const HOST_PROGRAM = fileURLToPath(new URL("../pool-host.js", import.meta.url));
const PARALLEL = 2;
const TURNS = 5;
const RUNS = 10_000;
/** The peer would need a quarter of an hour for 10,000, so its rate is taken from fewer. */
const PEER_RUNS = 200;

/** The time for each of `count` items, with `PARALLEL` under way at once. */
async function timeEach(count: number, item: () => Promise<void>): Promise<number> {
  return (await time({ run: () => inParallel(count, PARALLEL, item) })) / count;
}

const rate: Scenario = {
  name: "pool of Runs",
  needs: docker.needs,
  async *run() {
    await using pool = new EnvironmentPool(docker.options, { size: PARALLEL, lease: "reused" });
    await using peer = await startPeerContainer(lab.pythonImage);
    const hosts = new Map<Environment, Host>();
    const run = async (environment: Environment) => {
      const host = hosts.get(environment) ?? new Host({ environment });
      hosts.set(environment, host);
      assert.equal((await host.run({ code: "result = 1 + 1" })).result, 2);
    };
    const exec = async () => assert.equal(await peer.exec(["python3", "-c", "print(1 + 1)"]), "2\n");
    const [ours, theirs]: [number[], number[]] = [[], []];
    for (let turn = 0; turn < TURNS; turn++) {
      ours.push(await timeEach(RUNS / TURNS, () => pool.use(run)));
      theirs.push(await timeEach(PEER_RUNS / TURNS, exec));
    }
    yield {
      name: "each of 10,000 Runs over a pool of 2, Docker",
      unit: "ms",
      ours: median(ours),
      peer: { name: "dockerode exec", value: median(theirs) },
      target: { timesFaster: 10 },
    };
  },
};

const costSchema = z.object({ bytes: z.number(), files: z.number() });

const footprint: Scenario = {
  name: "pool's footprint",
  needs: [...docker.needs, "linux"],
  async *run() {
    const argv = ["--expose-gc", HOST_PROGRAM, JSON.stringify(docker.options)];
    const { stdout } = await promisify(execFile)(process.execPath, argv);
    const [few, many] = z.tuple([costSchema, costSchema]).parse(JSON.parse(stdout));
    for (const [count, { bytes, files }] of [
      [10, few],
      [100, many],
    ] as const) {
      yield { name: `${count} live environments, Docker: host's memory`, unit: "bytes", ours: bytes };
      yield { name: `${count} live environments, Docker: host's open files`, unit: "count", ours: files };
    }
    const each = (many.bytes - few.bytes) / 90;
    yield {
      name: "each further environment, Docker: host's memory",
      unit: "bytes",
      ours: each,
      target: { atMost: 2e6 },
    };
  },
};

export default [rate, footprint];
