import type { Session } from "@vercel/sandbox";
import { KiB } from "../../src/environment/units.ts";
import { RemoteProcess } from "../cloud/process.ts";
import { followLog } from "../cloud/replay.ts";
import { request, requestIfPresent } from "../cloud/request.ts";
import { VERCEL } from "./vendor.ts";

/** The SDK splits a longer write, and cannot go on if a later part meets a rate limit. */
const MAX_WRITE_BYTES = 512 * KiB;

export async function startProcess(
  session: Session,
  [cmd = "", ...args]: readonly string[],
  signal: AbortSignal,
): Promise<RemoteProcess> {
  const start = () => session.runCommand({ cmd, args, detached: true, stdin: true });
  const command = await request(VERCEL, start, { signal });
  let closing: Promise<unknown> | undefined;
  const endInput = () => {
    closing ??= requestIfPresent(VERCEL, () => command.closeStdin());
    return closing;
  };
  const process: RemoteProcess = new RemoteProcess({
    write: (data) =>
      request(VERCEL, () => command.writeStdin(data, { abortSignal: process.signal }), { signal: process.signal }),
    maxWriteBytes: MAX_WRITE_BYTES,
    endInput,
    // At the end of its input, a resident ends all that it started.
    release: endInput,
  });
  const whileOpen = { signal: process.signal };
  const following = followLog(process, {
    async read(print) {
      for await (const { stream, data } of command.logs(whileOpen)) await print(stream, data);
    },
    async hasEnded() {
      const look = () => session.getCommand(command.cmdId, whileOpen);
      return (await request(VERCEL, look, { ...whileOpen, repeatable: true })).exitCode !== null;
    },
  });
  return process.follow(following);
}
