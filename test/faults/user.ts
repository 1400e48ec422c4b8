import { once } from "node:events";
import { join } from "node:path";
import { startMachine } from "./machine.ts";

/** Far above any wait that a fault should cause here, and far below the command's own timeout. */
const BOUND_MS = 45_000;

export const DISKS = { files: "/run/files", state: "/run/state", records: "/run/records", tmp: "/run/tmp" };

export interface Outcome {
  value?;
  error?: { typed: boolean; code: string; message: string; retryable: boolean };
}

/** The host: a process that holds nothing but the product, with a small disk for each thing that it writes. */
export async function startUser() {
  const machine = await startMachine();
  machine.sh("mount -t tmpfs guesthouse-test /run");
  for (const disk of Object.values(DISKS)) machine.mountDisk(disk);
  const child = machine.spawn([process.execPath, "--expose-gc", join(import.meta.dirname, "user-main.js")], {
    env: { PATH: process.env.PATH, HOME: process.env.HOME, XDG_STATE_HOME: DISKS.state, TMPDIR: DISKS.tmp },
    stdio: ["ignore", "inherit", "inherit", "ipc"],
    serialization: "advanced",
  });
  const exited = once(child, "exit");
  const waiting = [];
  child.on("message", ({ id, ...outcome }) => waiting[id](outcome));

  /** Throws only if the program hangs or crashes. */
  function attempt(action: string, ...args: unknown[]): Promise<Outcome> {
    let timer: NodeJS.Timeout;
    return new Promise((resolve, reject) => {
      timer = setTimeout(() => reject(new Error(`${action} did not end within ${BOUND_MS} ms.`)), BOUND_MS);
      exited.then(() => reject(new Error(`The host crashed before ${action} ended.`)));
      child.send({ id: waiting.push(resolve) - 1, action, args }, (error) => error && reject(error));
    }).finally(() => clearTimeout(timer));
  }

  async function must(action: string, ...args: unknown[]) {
    const { value, error } = await attempt(action, ...args);
    if (error) throw new Error(`${action} failed with ${error.code}: ${error.message}`);
    return value;
  }

  // SQLite and the watch on folders each keep a thread for the whole process, from their first use.
  machine.sh(`mkdir ${DISKS.files}/first`);
  const sync = [{ host: `${DISKS.files}/first`, remote: `${DISKS.files}/second` }];
  await must("open", { backend: "local", autoSourceBashrc: false, records: true, sync });
  await must("push");
  await must("close");
  await must("held");
  const atFirst = await must("held");
  /** The descriptors, and what keeps Node alive, that it did not start with. */
  async function newlyHeld() {
    const held = await must("held");
    for (const item of atFirst) if (held.includes(item)) held.splice(held.indexOf(item), 1);
    return held;
  }

  return { machine, attempt, must, newlyHeld };
}

export type User = Awaited<ReturnType<typeof startUser>>;
