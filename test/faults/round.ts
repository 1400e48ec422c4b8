import * as fs from "node:fs";
import { expect, onTestFinished } from "vitest";
import { ACTIVITIES, type Call, type Scene } from "./activities.ts";
import { type Dice, diceFor } from "./dice.ts";
import type { Fault } from "./faults.ts";
import { digestsOf, fileWriter } from "./files.ts";
import type { Relay } from "./relay.ts";
import { DISK, LEDGER, type Server } from "./servers.ts";
import { DISKS, type Outcome, type User } from "./user.ts";

const FOLDER = `${DISKS.files}/project`;
const SETTINGS = { autoSourceBashrc: false, driver: process.env.FAULT_DRIVER };
const PATIENCE = { timeout: 20_000 };

export interface World {
  server: Server;
  user: User;
}

/** Lets one fault strike one call, and checks all that must hold. Returns how the call ended. */
export async function playRound(world: World, fault: Fault, activity: string, dice: Dice) {
  const relay = await world.server.startRelay();
  onTestFinished(relay.close);
  const { error } = await strike({ ...world, relay, dice }, fault, activity);
  return error?.code ?? "unharmed";
}

async function strike(stage: Stage, fault: Fault, activity: string) {
  if (activity === "start") return strikeStart(stage, fault);
  if (activity === "cleanup") return strikeCleanup(stage, fault);
  return strikeCall(await open(stage, fault, activity), fault, activity);
}

/** A start that fails gives its caller nothing to clean up, so it must leave nothing by itself. */
async function strikeStart(stage: Stage, fault: Fault) {
  const { server, user, relay, dice } = stage;
  emptyDisks(stage);
  const options = { ...SETTINGS, ...server.options(relay.address), ...fault.options };
  const moment = await relay.pickMoment(dice, () => user.must("open", options));
  await user.must("close");

  const struck = relay.strikeAfter(moment, async () => fault.strike(stage));
  const outcome = await user.attempt("open", options);
  await struck();
  expectTyped(outcome);
  if (outcome.error) expect(["start_failed", "unavailable", "backend_error"]).toContain(outcome.error.code);
  else await user.must("close");
  await expectNothingLeft(stage);

  await user.must("open", options);
  expect(await user.must("execute", "echo again")).toMatchObject({ output: "again\n" });
  await user.must("close");
  await expectNothingLeft(stage);
  return outcome;
}

type Stage = World & { relay: Relay; dice: Dice };

async function strikeCall(scene: Stage & Scene, fault: Fault, activity: string) {
  const { user, relay, dice } = scene;
  const prepare = () => ACTIVITIES[activity](scene);
  // The first call sends Python packages along, so only a second shows what the third will send.
  await expectSuccess(prepare());
  const moment = fault.atOnce ? 0 : await relay.pickMoment(dice, () => expectSuccess(prepare()));

  const call = prepare();
  const struck = relay.strikeAfter(moment, async () => fault.strike(scene));
  const outcome = await call.perform();
  const mend = await struck();
  expectTyped(outcome, fault.says);
  call.verifyFiles(outcome);
  if (typeof mend === "function") {
    expectTyped(await user.attempt("execute", "true"), fault.says);
    await mend();
  }

  if (fault.fatal) {
    expect(await nextCall(user)).toMatchObject({ error: { typed: true, code: "sandbox_lost" } });
    call.verifyFiles(outcome);
  } else {
    expect(await nextCall(user)).toMatchObject({ value: { output: "yes\n" } });
    call.verifyMended?.();
    await expectSuccess(prepare());
  }
  await user.must("close");
  await expectNothingLeft(scene);
  await call.verifyOnce?.(outcome);
  return outcome;
}

/** Only a server that is down may make a cleanup fail, and even then nothing stays. */
async function strikeCleanup(stage: Stage, fault: Fault) {
  const { user, relay, dice } = stage;
  async function openAndUse() {
    // The same dice, so that the rehearsal has the same mapping.
    const scene = await open({ ...stage, dice: diceFor(key) }, fault, "cleanup");
    await expectSuccess(ACTIVITIES.Run(scene));
    return scene;
  }
  const key = dice.bytes(8).toString("hex");
  await openAndUse();
  const moment = await relay.pickMoment(dice, () => user.must("close"));

  const scene = await openAndUse();
  const { folders } = scene;
  const before = digestsOf(folders.host);
  const struck = relay.strikeAfter(moment, async () => fault.strike(scene));
  const outcome = await user.attempt("close");
  const mend = await struck();
  expectTyped(outcome);
  if (typeof mend === "function") await mend();
  else expect(outcome.error).toBeUndefined();
  expect(digestsOf(folders.host)).toEqual(before);
  await expectNothingLeft(scene);
  return outcome;
}

function emptyDisks({ server, user }: World) {
  server.machine.sh(`find ${DISK}/tmp ${DISK}/home -mindepth 1 -delete; install -m 666 /dev/null ${LEDGER}/ran`);
  user.machine.sh(`find ${DISKS.files} ${DISKS.state} ${DISKS.records} -mindepth 1 -delete`);
}

async function open(stage: Stage, fault: Fault, activity: string): Promise<Stage & Scene> {
  const { server, user, relay, dice } = stage;
  emptyDisks(stage);
  const rewrite = fileWriter(dice);
  rewrite(user.machine.path(FOLDER));

  const [named, usual] = [[{ host: FOLDER, remote: `${server.home}/named` }], [{ host: FOLDER }]];
  const choices = { command: [[], [], named, usual], Run: [[]] }[activity] ?? [named, usual];
  const sync = fault.needsBaseline ? named : dice.pick(choices);
  const options = { ...server.options(relay.address), ...fault.options, sync, records: { folder: DISKS.records } };
  const remote = (await user.must("open", { ...SETTINGS, ...options }, { path: FOLDER, write: true })) ?? "";
  await user.must("execute", "export KEPT=yes; (trap '' HUP; setsid sleep 300 >/dev/null 2>&1 &)");

  const folders = {
    host: user.machine.path(FOLDER),
    sandbox: server.machine.path(DISK, "home", remote.replace(server.home, "").replace("~", "")),
    ledger: server.machine.path(LEDGER),
  };
  return { ...stage, folders, disposable: remote.startsWith("~"), rewrite };
}

async function expectSuccess(call: Call) {
  const outcome = await call.perform();
  expect(outcome.error).toBeUndefined();
  call.verifyFiles(outcome);
  call.verifyMended?.();
  await call.verifyOnce?.(outcome);
}

function expectTyped({ error }: Outcome, says = /./) {
  if (error) expect(error).toEqual({ ...error, typed: true, message: expect.stringMatching(says) });
}

/** One call may be the first to meet the fault, and one may tell of a lost work folder. */
async function nextCall(user: User, retries = 2): Promise<Outcome> {
  const outcome = await user.attempt("execute", "echo $KEPT");
  expectTyped(outcome);
  const { error } = outcome;
  const mayPass = error?.retryable || error?.code === "outcome_unknown";
  return mayPass && retries > 0 ? nextCall(user, retries - 1) : outcome;
}

async function expectNothingLeft({ server, user }: World) {
  const strays = () => server.machine.processes().filter(({ pid, name }) => pid > 1 && !server.daemons.test(name));
  await expect.poll(strays, PATIENCE).toEqual([]);
  await expect.poll(server.leftovers, PATIENCE).toEqual([]);
  expect(user.machine.processes()).toHaveLength(2);
  expect(fs.readdirSync(user.machine.path(DISKS.tmp))).toEqual([]);
  const state = fs.readdirSync(user.machine.path(DISKS.state), { recursive: true });
  expect(state.filter((name) => /\.(lock|new)$/.test(name))).toEqual([]);
  await expect.poll(() => user.newlyHeld(), PATIENCE).toEqual([]);
}
