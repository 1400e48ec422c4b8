import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { join } from "node:path";
import { type Contender, lab } from "./harness.ts";
import type { SshServer } from "./peers/shell.ts";
import { scratch } from "./scratch.ts";

export const DELAY_MS = 30;

export interface SlowLink extends Disposable {
  /** The lab's SSH server, as it is reached over the link. */
  ssh: SshServer;
  /** One byte there and back, over a link of the same kind. */
  roundTrip: Contender;
}

/** Relays on loopback that hold all bytes back for half of the delay each way. They do not limit bandwidth. */
export async function openSlowLink(): Promise<SlowLink> {
  const relayTo = (port: number) =>
    listen((near) => {
      const far = connect({ host: "127.0.0.1", port, noDelay: true, allowHalfOpen: true });
      forward(near, far);
      forward(far, near);
    });
  const port = await relayTo(lab.ssh.port);
  const folder = scratch();
  const knownHosts = join(folder.path, "known_hosts");
  writeFileSync(knownHosts, readFileSync(lab.ssh.knownHosts, "utf8").replace(`]:${lab.ssh.port} `, `]:${port} `));
  const mirror = await relayTo(await listen((socket) => socket.pipe(socket)));
  const probe = connect({ host: "127.0.0.1", port: mirror, noDelay: true });
  return {
    ssh: { ...lab.ssh, port, knownHosts },
    roundTrip: { run: () => Promise.all([once(probe, "data"), probe.write("x")]) },
    [Symbol.dispose]() {
      using _ = folder;
      probe.end();
    },
  };
}

/** Returns the port. The server lasts as long as the process, and does not keep it alive. */
async function listen(onConnection: (socket: Socket) => void): Promise<number> {
  const server = createServer({ noDelay: true, allowHalfOpen: true }, onConnection).listen(0, "127.0.0.1").unref();
  await once(server, "listening");
  return (server.address() as AddressInfo).port;
}

/** Timers of one length fire in the order in which they were set, so the bytes keep theirs. */
function forward(from: Socket, to: Socket): void {
  from.on("data", (chunk) => setTimeout(() => to.write(chunk), DELAY_MS / 2));
  from.on("end", () => setTimeout(() => to.end(), DELAY_MS / 2));
  from.on("error", () => to.destroy());
}
