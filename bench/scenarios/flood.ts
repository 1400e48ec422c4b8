import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { z } from "zod";
import { type BenchBackend, docker, local, ssh } from "../backends.ts";
import { median, type Scenario } from "../harness.ts";

const HOST_PROGRAM = fileURLToPath(new URL("../flood-host.js", import.meta.url));
const PEER_PROGRAM = fileURLToPath(new URL("../flood-peer.js", import.meta.url));
const BYTES = 1e9;
const MEMORY_TARGET = { atMost: 200e6 };
/** About where a person starts to notice a delay. */
const PROMPTLY = { atMost: 100 };

const costSchema = z.object({ hostBytes: z.number(), residentBytes: z.number(), echoTimes: z.array(z.number()) });

const runNode = async (...args: string[]) => (await promisify(execFile)(process.execPath, args)).stdout;

function flood({ name: backend, needs, options }: BenchBackend, streamed: boolean, peerName?: string): Scenario {
  const name = `1 GB ${streamed ? "streamed" : "unread"}, ${backend}`;
  return {
    name,
    needs: [...needs, "linux"],
    async *run() {
      const request = JSON.stringify({ options, bytes: BYTES, streamed });
      const { hostBytes, residentBytes, echoTimes } = costSchema.parse(
        JSON.parse(await runNode(HOST_PROGRAM, request)),
      );
      const peer = peerName ? { name: peerName, value: Number(await runNode(PEER_PROGRAM, request)) } : undefined;
      yield {
        name: `${name}: host's peak`,
        unit: "bytes",
        ours: hostBytes,
        peer,
        charted: peerName === "dockerode",
        target: MEMORY_TARGET,
      };
      yield { name: `${name}: resident's peak`, unit: "bytes", ours: residentBytes, target: MEMORY_TARGET };
      yield { name: `${name}: parallel echo`, unit: "ms", ours: median(echoTimes), target: PROMPTLY };
    },
  };
}

export default [
  flood(local, true, "child_process"),
  flood(docker, true, "dockerode"),
  flood(ssh, true),
  ...[local, docker, ssh].map((backend) => flood(backend, false)),
];
