// An engine and an sshd that these tests may restart. Each keeps all that its sandboxes write on one small disk.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { join } from "node:path";
import Docker from "dockerode";
import { lab } from "../support/lab.ts";
import { type Machine, startMachine } from "./machine.ts";
import { startRelay } from "./relay.ts";

export const DISK = "/run/disk";
/** Where a command notes that it ran. It outlasts the sandbox, and is never full. */
export const LEDGER = "/run/ledger";

export type Server = Awaited<ReturnType<typeof startEngine | typeof startSshd>>;

export async function startEngine(folder: string) {
  // An engine with no bridge deletes any docker0 that it can see, so this one sees no network at all.
  const machine = await prepareMachine({ offline: true });
  const socketPath = join(folder, "engine.sock");
  const docker = new Docker({ socketPath });
  fs.writeFileSync(machine.path("run/daemon.json"), "{}");
  const daemon = daemonOn(machine, /API listen on/, [
    ...["dockerd", `--host=unix://${socketPath}`, "--config-file=/run/daemon.json", "--data-root=/run/data"],
    ...["--bridge=none", "--iptables=false", "--ip-forward=false", "--ip-masq=false"],
  ]);
  await daemon.start();
  // The image borrows this machine's /usr, which spares copying a Python into the new engine.
  machine.sh(`mkdir -p /run/image/etc; cd /run/image; cp -P /bin /lib* .; echo root:x:0:0::/tmp:/bin/sh >etc/passwd
    tar -c . | docker --host unix://${socketPath} import - lab.local/borrowed`);
  const volumes = ["/usr:/usr:ro", `${DISK}/tmp:/tmp`, `${DISK}/home:/workspace`, `${LEDGER}:${LEDGER}`];
  const containers = () => docker.listContainers({ all: true });
  return {
    machine,
    daemon,
    daemons: /^(dockerd|containerd)$/,
    startRelay: () => startRelay({ path: join(folder, "relay.sock") }, { path: socketPath }),
    options: (address) => ({ backend: "docker", host: `unix://${address}`, image: "lab.local/borrowed", volumes }),
    home: "/workspace",
    /** The files on its disk would have gone with the container. */
    leftovers: async () => (await containers()).map(({ Id, State }) => `container ${Id} (${State})`),
    async removeContainers() {
      for (const { Id } of await containers()) await docker.getContainer(Id).remove({ force: true });
    },
  };
}

export async function startSshd(folder: string) {
  const machine = await prepareMachine();
  const { user, key } = lab.ssh;
  const home = execFileSync("getent", ["passwd", user], { encoding: "utf8" }).split(":")[5];
  const spare = await startRelay({ host: "127.0.0.1", port: 0 }, { path: join(folder, "unused") });
  const { port } = spare.address;
  spare.close();
  fs.copyFileSync(`${key}.pub`, machine.path("run/authorized"));
  const hostKeyFingerprint = machine
    .sh(`mkdir /run/sshd; ssh-keygen -q -t ed25519 -N '' -f /run/host; ssh-keygen -lf /run/host.pub
      mount --bind ${DISK}/tmp /tmp; mount --bind ${DISK}/home ${home}; mount -t tmpfs guesthouse-test /dev/shm`)
    .split(" ")[1];
  const settings = [`ListenAddress=127.0.0.1:${port}`, "AuthorizedKeysFile=/run/authorized", "StrictModes=no"];
  const daemon = daemonOn(machine, /Server listening/, [
    ...["/usr/sbin/sshd", "-D", "-e", "-f", "/dev/null", "-h", "/run/host"],
    ...[...settings, `AllowUsers=${user}`, "PasswordAuthentication=no", "PidFile=none"].map((line) => `-o${line}`),
  ]);
  await daemon.start();
  const login = { backend: "ssh", host: "127.0.0.1", user, key, hostKeyFingerprint, config: "none" };
  return {
    machine,
    daemon,
    // A session's sshd stays for as long as its frozen link does, which no client can help.
    daemons: /^sshd/,
    startRelay: () => startRelay({ host: "127.0.0.1", port: 0 }, { host: "127.0.0.1", port }),
    options: (address) => ({ ...login, port: address.port }),
    home,
    leftovers: async () =>
      [`${DISK}/tmp`, `${DISK}/home`, "/dev/shm"]
        .flatMap((place) => fs.readdirSync(machine.path(place)).map((name) => `${place}/${name}`))
        .filter((path) => path !== `${DISK}/home/named`),
  };
}

async function prepareMachine(options = {}) {
  const machine = await startMachine(options);
  machine.sh("mount -t tmpfs -o mode=755 guesthouse-test /run");
  machine.mountDisk(DISK);
  machine.sh(`mkdir -m 777 ${DISK}/tmp ${DISK}/home ${LEDGER}`);
  return machine;
}

function daemonOn(machine: Machine, ready: RegExp, argv: string[]) {
  let ended: Promise<unknown> | undefined;
  return {
    /** Does nothing if it runs already. */
    async start() {
      if (ended) return;
      const child = machine.spawn(argv, { stdio: ["ignore", "ignore", "pipe"] });
      let log = "";
      ended = once(child, "exit");
      await new Promise((resolve, reject) => {
        child.stderr.on("data", (chunk) => {
          log = log.slice(-2000) + chunk;
          if (ready.test(log)) resolve(undefined);
        });
        ended.then(() => reject(new Error(`${argv[0]} did not start: ${log}`)));
      });
    },
    /** Signals every process of its name, so an sshd's sessions too. */
    async stop(signal: string) {
      const own = machine.processes().filter(({ name }) => name.startsWith(argv[0].split("/").at(-1)));
      machine.signal(signal, own);
      await ended;
      ended = undefined;
    },
  };
}
