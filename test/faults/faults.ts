import type { Dice } from "./dice.ts";
import type { Relay } from "./relay.ts";
import { DISK, type Server } from "./servers.ts";
import { DISKS, type User } from "./user.ts";

export interface Fault {
  name: string;
  /** If the fault lasts, this returns how to mend it. */
  strike(world: { server: Server; relay: Relay; user: User; dice: Dice }): unknown;
  /** Whether the sandbox is gone afterwards. */
  fatal?: boolean;
  /** It strikes as the call begins. With a disk, the room that is left then decides the moment. */
  atOnce?: boolean;
  /** What an error must mention. */
  says?: RegExp;
  options?: object;
  /** Only a folder that outlasts the environment has a stored baseline. */
  needsBaseline?: boolean;
  during?: string[];
}

export const AFTER_START = ["command", "push", "pull", "Run", "cleanup"];

export const cut: Fault = {
  name: "the link is cut",
  during: ["start", ...AFTER_START],
  strike: ({ relay }) => relay.cut(),
};

export const freeze: Fault = {
  name: "the link freezes",
  during: ["start", ...AFTER_START],
  options: { linkTimeoutMs: 2000 },
  strike: ({ relay }) => relay.freeze(),
};

export const killResident: Fault = {
  name: "the resident is killed",
  strike({ server: { machine } }) {
    // Its keepers are forks of it, and have its name.
    const named = machine.processes().filter(({ name }) => name === "guesthouse");
    const residents = named.filter(({ parent }) => !named.some(({ pid }) => pid === parent));
    machine.signal("KILL", residents);
  },
};

export const removeContainer: Fault = {
  name: "the container is removed",
  fatal: true,
  strike: ({ server }) => server.removeContainers(),
};

export const restart: Fault = {
  name: "the server restarts",
  async strike({ server: { daemon }, dice }) {
    await daemon.stop(dice.pick(["TERM", "KILL"]));
    return daemon.start;
  },
};

export const fillSandbox: Fault = {
  name: "the sandbox's disk fills",
  atOnce: true,
  during: ["command", "push", "Run"],
  says: /No space left (in the sandbox|on device)/,
  strike: ({ server, dice }) => server.machine.fill(DISK, dice.below(400_000)),
};

export const fillHost = (disk: keyof typeof DISKS, room: number, during: string[]): Fault => ({
  name: `the host's disk for ${disk} fills`,
  atOnce: true,
  during,
  says: { files: /on the host|on device/, state: /keep its state/, records: /disk is full/ }[disk],
  needsBaseline: disk === "state",
  strike: ({ user, dice }) => user.machine.fill(DISKS[disk], dice.below(room)),
});
