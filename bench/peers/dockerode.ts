import assert from "node:assert/strict";
import { PassThrough } from "node:stream";
import { text } from "node:stream/consumers";
import { finished } from "node:stream/promises";
import Docker from "dockerode";
import type { Shell } from "./shell.ts";

export interface PeerContainer extends AsyncDisposable {
  container: Docker.Container;
  /** Runs a program the usual way, by one dockerode exec, and returns its output. */
  exec(argv: string[]): Promise<string>;
}

/** An idle container on the engine at `DOCKER_HOST`. */
export async function startPeerContainer(image: string): Promise<PeerContainer> {
  const container = await new Docker().createContainer({
    Image: image,
    Cmd: ["sleep", "3600"],
    HostConfig: { NetworkMode: "none", AutoRemove: true },
  });
  await container.start();
  return {
    container,
    exec: (argv) => dockerodeExec(container, argv),
    [Symbol.asyncDispose]: () => container.remove({ force: true }),
  };
}

export async function openDockerode(image: string): Promise<Shell> {
  const { exec, [Symbol.asyncDispose]: remove } = await startPeerContainer(image);
  return { run: (command) => exec(["bash", "-c", command]), [Symbol.asyncDispose]: remove };
}

async function dockerodeExec(container: Docker.Container, argv: string[]): Promise<string> {
  const exec = await container.exec({ Cmd: argv, AttachStdout: true, AttachStderr: true });
  const stream = await exec.start({});
  const output = new PassThrough();
  const printed = text(output);
  container.modem.demuxStream(stream, output, output);
  await finished(stream, { writable: false });
  output.end();
  assert.equal((await exec.inspect()).ExitCode, 0, await printed);
  return printed;
}
