// Streams flood-host.js's output the usual way, by child_process or dockerode, and prints this process's peak memory.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { Writable } from "node:stream";
import { pipeline } from "node:stream/promises";

const { options, bytes } = JSON.parse(process.argv[2]);
const argv = ["head", "-c", `${bytes}`, "/dev/zero"];

let received = 0;
const counter = () =>
  new Writable({
    write(chunk, _encoding, done) {
      received += chunk.length;
      done();
    },
  });

if (options.backend === "docker") {
  const { default: Docker } = await import("dockerode");
  const HostConfig = { NetworkMode: "none", AutoRemove: true, LogConfig: { Type: "none" } };
  await new Docker().run(options.image, argv, [counter(), counter()], { Tty: false, HostConfig });
} else await pipeline(spawn(argv[0], argv.slice(1)).stdout, counter());
assert.equal(received, bytes);
console.log(process.resourceUsage().maxRSS * 1024);
