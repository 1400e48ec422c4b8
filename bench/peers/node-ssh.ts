import { connect } from "node:net";
import { NodeSSH } from "node-ssh";
import type { Shell, SshServer } from "./shell.ts";

export default async function openNodeSsh({ host, port, user, key }: SshServer): Promise<Shell> {
  // A socket of our own has Nagle's algorithm off from its first byte, so the login gains from that too.
  const sock = connect({ host, port }).setNoDelay(true);
  const ssh = await new NodeSSH().connect({ sock, username: user, privateKeyPath: key });
  return {
    run: async (command) => (await ssh.execCommand(command)).stdout,
    [Symbol.asyncDispose]: async () => ssh.dispose(),
  };
}
