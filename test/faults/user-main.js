// A user's program, which a test drives by messages. An unhandled rejection ends it, as it would any other.
import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { PassThrough } from "node:stream";
import { createEnvironment, GuesthouseError, Host } from "guesthouse";
import "ssh2"; // It opens /dev/urandom as it loads.
import { z } from "zod";

let env;
let host;
let charges = [];

const actions = {
  async open(options, workspace) {
    charges = [];
    env = await createEnvironment(options, { onWarning: () => undefined });
    const charge = { name: "shop.charge", input: z.object({ id: z.string() }), handler: ({ id }) => charges.push(id) };
    host = new Host({ environment: env, workspace, capabilities: [charge] });
    return env.sync.mappings[0]?.remote;
  },
  execute: (command, options) => env.execute(command, options),
  /** Sends each piece once the last has been echoed, so that the command is running for most of the traffic. */
  converse(command, pieces, options) {
    const stdin = new PassThrough();
    let awaited = 0;
    const onStdout = (echo) => {
      awaited -= echo.length;
      if (awaited > 0) return;
      awaited = pieces[0]?.length;
      if (awaited) stdin.write(pieces.shift());
      else stdin.end();
    };
    onStdout("");
    return env.execute(command, { ...options, stdin, onStdout, encoding: "buffer" });
  },
  push: () => env.sync.push(),
  pull: () => env.sync.pull(),
  run: (request) => host.run(request),
  charges: () => charges,
  async close() {
    try {
      await host?.close();
    } finally {
      await env?.cleanup();
    }
  },
  /** What keeps Node alive, the open descriptors, and the watches on folders. */
  async held() {
    // libsql closes a database only once its statements have been collected.
    env = host = undefined;
    await globalThis.gc({ execution: "async" });
    return [...process.getActiveResourcesInfo(), ...readdirSync("/proc/self/fd").flatMap(describeDescriptor)];
  },
};

function describeDescriptor(fd) {
  try {
    const watches = readFileSync(`/proc/self/fdinfo/${fd}`, "utf8").match(/^inotify wd/gm) ?? [];
    return [readlinkSync(`/proc/self/fd/${fd}`).replace(/\[\d+\]/, ""), ...watches];
  } catch (error) {
    if (error.code === "ENOENT") return [];
    throw error;
  }
}

// Node sets these up when they are first used, as a library does when it loads.
process.stdout.write("");
process.stderr.write("");

process.on("message", async ({ id, action, args }) => {
  try {
    process.send({ id, value: await actions[action](...args) });
  } catch (error) {
    const { code, message, retryable } = error;
    process.send({ id, error: { typed: error instanceof GuesthouseError, code, message, retryable } });
  }
});
