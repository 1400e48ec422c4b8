import { lookup } from "node:dns/promises";
import { once } from "node:events";
import { connect, isIP, type Socket } from "node:net";
import { after } from "../abort.ts";
import type { Hooks } from "../backend.ts";
import { GuesthouseError } from "../errors.ts";
import type { ConnectCall } from "../interceptor.ts";
import type { AllowList } from "./allow-list.ts";

const CONNECT_TIMEOUT_MS = 30_000;

const systemResolver = async (name: string) => (await lookup(name, { all: true })).map(({ address }) => address);

/** Connects from the host on the sandbox's behalf, or throws `denied`. */
export async function dial(
  { host, port }: ConnectCall,
  list: AllowList,
  resolve: Hooks["resolveHost"] = systemResolver,
): Promise<Socket> {
  // A name that is not listed is never looked up, since the query alone could carry data out.
  if (!list.lists(host, port)) {
    throw new GuesthouseError("denied", `Network access to ${host}:${port} was refused. Add it to the network list.`);
  }
  const found = isIP(host) ? [host] : await resolve(host);
  const admitted = found.filter((address) => isIP(address) && list.admits(host, address, port));
  if (admitted.length === 0) {
    throw new GuesthouseError(
      "denied",
      `Network access to ${host}:${port} was refused, as it leads to an internal address. Add that address to the network list.`,
    );
  }
  // The addresses that were checked are the ones that are used, so a second answer from DNS changes nothing.
  const addresses = admitted.map((address) => ({ address, family: isIP(address) }));
  const socket = connect({
    host,
    port,
    allowHalfOpen: true,
    noDelay: true,
    autoSelectFamily: true,
    lookup: (_name, _options, answer) => answer(null, addresses),
  });
  using _ = after(CONNECT_TIMEOUT_MS, () => socket.destroy(new Error(`${host}:${port} did not answer`)));
  // It may be reset before its user listens, who then finds it destroyed.
  socket.on("error", () => socket.destroy());
  await once(socket, "connect");
  return socket;
}
