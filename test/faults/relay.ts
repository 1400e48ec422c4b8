import { once } from "node:events";
import { connect, createServer, type ListenOptions, type NetConnectOpts, type Socket } from "node:net";
import type { Dice } from "./dice.ts";

/** Passes connections on to a server. It can stop at an exact byte for a fault to strike, and can cut or freeze them. */
export async function startRelay(address: ListenOptions, upstream: NetConnectOpts) {
  const sockets = new Set<Socket>();
  const frozen = new Set<Socket>();
  /** The lengths of the stretches of bytes that went one way. */
  let turns: { toServer: boolean; bytes: number }[] = [];
  let trap: { bytes: number; spring(): Promise<void> } | undefined;
  let held = Promise.resolve();

  function carry(from: Socket, to: Socket, toServer: boolean) {
    let queue = Promise.resolve();
    const inTurn = (step: () => unknown) => {
      queue = queue.then(() => held).then(() => void (frozen.has(from) || step()));
    };
    sockets.add(from);
    from.on("data", (chunk: Buffer) => {
      if (turns.at(-1)?.toServer !== toServer) turns.push({ toServer, bytes: 0 });
      turns.at(-1).bytes += chunk.length;
      const room = trap?.bytes ?? chunk.length;
      if (trap) trap.bytes -= chunk.length;
      inTurn(() => to.write(chunk.subarray(0, room)));
      if (room >= chunk.length) return;
      queue = queue.then(trap.spring);
      trap = undefined;
      inTurn(() => to.write(chunk.subarray(room)));
    });
    from.on("end", () => inTurn(() => to.end()));
    from.on("error", () => inTurn(() => to.destroy()));
    from.on("close", () => sockets.delete(from));
  }

  const settings = { allowHalfOpen: true, noDelay: true };
  const server = createServer(settings, (client) => {
    const other = connect({ ...upstream, ...settings });
    carry(client, other, true);
    carry(other, client, false);
  });
  await once(server.listen(address), "listening");
  const cut = () => {
    for (const socket of sockets) socket.destroy();
  };

  return {
    address: server.address(),
    cut,
    /** Both ends stay open and hear nothing more, not even a close. New links work, as behind a router that has restarted. */
    freeze() {
      for (const socket of sockets) frozen.add(socket);
    },
    /** Picks a byte of what `rehearsal` sends or gets. A short exchange is as likely to be hit as a long transfer. */
    async pickMoment(dice: Dice, rehearsal: () => Promise<void>) {
      turns = [];
      await rehearsal();
      const turn = Math.floor((dice.below(1000) / 1000) * turns.length);
      return turns.slice(0, turn).reduce((sum, { bytes }) => sum + bytes, 0) + dice.below(turns[turn].bytes);
    },
    /** After `bytes` more, holds all traffic while `strike` runs. The result waits for that, or strikes if none did. */
    strikeAfter(bytes: number, strike: () => Promise<unknown>) {
      let struck: Promise<unknown> | undefined;
      const spring = () => {
        struck ??= strike();
        held = Promise.allSettled([struck]).then(() => undefined);
        return held;
      };
      trap = { bytes, spring };
      return async () => {
        trap = undefined;
        await spring();
        return struck;
      };
    },
    close() {
      cut();
      server.close();
    },
  };
}

export type Relay = Awaited<ReturnType<typeof startRelay>>;
