import { mkdtempSync, rmSync } from "node:fs";
import { afterAll, beforeEach, test } from "vitest";
import { diceFor, SEEDS } from "./dice.ts";
import { AFTER_START, type Fault } from "./faults.ts";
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

/** The fault during each activity, once for each seed. Without FAULT_ROUNDS there is time only for those in `sample`. */
export function testFault(world: World, fault: Fault, sample: string[]) {
  const all = fault.during ?? AFTER_START;
  for (const activity of process.env.FAULT_ROUNDS ? all : sample) {
    test.for(SEEDS)(`all holds when ${fault.name} during a ${activity} (FAULT_SEED=%i)`, async (seed, { annotate }) => {
      const ending = await playRound(world, fault, activity, diceFor(`${seed} ${fault.name} ${activity}`));
      await annotate(`ended as ${ending}`);
    });
  }
}
