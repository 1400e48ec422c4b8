import { mkdtempSync, rmSync } from "node:fs";
import { afterAll, beforeEach, test } from "vitest";
import { ACTIVITIES } from "./activities.ts";
import { diceFor, SEEDS } from "./dice.ts";
import type { Fault } from "./faults.ts";
import { playRound, type World } from "./round.ts";
import type { Server } from "./servers.ts";
import { startUser } from "./user.ts";

/** One server and one host for a file's tests. After a failure both are replaced, so that one leak fails one test. */
export function useWorld(startServer: (folder: string) => Promise<Server>) {
  const world = {} as World;
  let folder: string | undefined;
  async function stop() {
    await Promise.all([world.server?.machine.stop(), world.user?.machine.stop()]);
    if (folder) rmSync(folder, { recursive: true });
    folder = undefined;
  }
  beforeEach(async ({ onTestFailed }) => {
    onTestFailed(stop);
    if (folder) return;
    folder = mkdtempSync(`${process.env.HOME}/`);
    [world.server, world.user] = await Promise.all([startServer(folder), startUser()]);
  });
  afterAll(stop);
  return world;
}

/** Every fault during every activity, once for each seed. */
export function testFaults(world: World, faults: Fault[]) {
  const counts = new Map<string, number>();
  for (const fault of faults) {
    for (const activity of fault.during ?? [...Object.keys(ACTIVITIES), "cleanup"]) {
      test.each(SEEDS)(
        `nothing is harmed or left when ${fault.name} during a ${activity} (FAULT_SEED=%i)`,
        async (seed) => {
          const ending = await playRound(world, fault, activity, diceFor(`${seed} ${fault.name} ${activity}`));
          const row = `${fault.name} | ${activity} | ${ending}`;
          counts.set(row, (counts.get(row) ?? 0) + 1);
        },
      );
    }
  }
  afterAll(() => {
    if (process.env.FAULT_ROUNDS) console.log([...counts].map((row) => row.join(" | ")).join("\n"));
  });
}
