import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { z } from "zod";
import { type BenchBackend, docker, local, ssh } from "../backends.ts";
import { median, type Scenario } from "../harness.ts";

const HOST_PROGRAM = fileURLToPath(new URL("../flood-host.js", import.meta.url));
const MEMORY_TARGET = { atMost: 200e6 };
/** About where a person starts to notice a delay. */
const PROMPTLY = { atMost: 100 };

const costSchema = z.object({ hostBytes: z.number(), residentBytes: z.number(), echoTimes: z.array(z.number()) });

function flood({ name: backend, needs, options }: BenchBackend, streamed: boolean): Scenario {
  const name = `1 GB ${streamed ? "streamed" : "unread"}, ${backend}`;
  return {
    name,
    needs: [...needs, "linux"],
    async *run() {
      const request = JSON.stringify({ options, bytes: 1e9, streamed });
      const { stdout } = await promisify(execFile)(process.execPath, [HOST_PROGRAM, request]);
      const { hostBytes, residentBytes, echoTimes } = costSchema.parse(JSON.parse(stdout));
      yield { name: `${name}: host's peak`, unit: "bytes", ours: hostBytes, target: MEMORY_TARGET };
      yield { name: `${name}: resident's peak`, unit: "bytes", ours: residentBytes, target: MEMORY_TARGET };
      yield { name: `${name}: parallel echo`, unit: "ms", ours: median(echoTimes), target: PROMPTLY };
    },
  };
}

export default [local, docker, ssh].flatMap((backend) => [flood(backend, true), flood(backend, false)]);
