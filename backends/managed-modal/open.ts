import { randomUUID } from "node:crypto";
import type { Sandbox } from "../../src/environment/backend.ts";
import type { BaseEnvironment } from "../../src/environment/base.ts";
import { GuesthouseError } from "../../src/environment/errors.ts";
import { MiB } from "../../src/environment/units.ts";
import { createOrDiscard } from "../cloud/create.ts";
import { sandboxName } from "../cloud/labels.ts";
import { keepAlive, WORK_FOLDER } from "../cloud/options.ts";
import { request, stateLost } from "../cloud/request.ts";
import { Execs } from "./execs.ts";
import { GATEWAY, Gateway } from "./gateway.ts";
import { type Entry, openLedger } from "./ledger.ts";
import type { ParsedOptions } from "./options.ts";

/** The gateway does not say whether it restored a task's files. This folder, among them, does. */
const WITNESS = "/var/lib/guesthouse";

type Env = BaseEnvironment<ParsedOptions>;

export async function open(env: Env, signal: AbortSignal): Promise<Sandbox> {
  const { persistent, taskId = null, lifetimeMs, maxLifetimeMs } = env.options;
  const gateway = new Gateway();
  const ledger = openLedger(gateway);
  const name = sandboxName(env);
  const known = await ledger.get(name);
  const logicalKey = known?.logicalKey ?? (persistent ? `${name}-${env.id.slice(0, 8)}` : name);
  const id = await create(env, gateway, { logicalKey, hasFiles: known !== undefined }, signal);
  const execs = new Execs(gateway, id, maxLifetimeMs);
  const entry: Omit<Entry, "endsAt"> = {
    id,
    logicalKey,
    taskId,
    persistent,
    createdAt: known?.createdAt ?? Date.now(),
  };
  const noteEnd = (inMs: number) => ledger.set(name, { ...entry, endsAt: Date.now() + inMs });
  const terminate = (keepFiles: boolean) =>
    gateway.terminate(id, keepFiles).catch(async (error: unknown) => {
      await execs.cancelAll();
      throw error;
    });
  const stop = () => terminate(true).then(() => noteEnd(0));
  const destroy = () => terminate(false).then(() => ledger.delete(name));

  try {
    await noteEnd(maxLifetimeMs);
    if (persistent) await (known ? checkWitness(env, execs, signal) : placeWitness(execs, signal));
  } catch (error) {
    await (known ? stop() : destroy());
    throw error;
  }
  return {
    id: logicalKey,
    created: !known,
    cwd: WORK_FOLDER,
    startProcess: async (argv) => execs.startProcess(argv),
    stop,
    destroy,
    // Only a command counts as use.
    keepAlive: keepAlive(lifetimeMs, () => execs.run(["true"])),
  };
}

function create(
  env: Env,
  gateway: Gateway,
  task: { logicalKey: string; hasFiles: boolean },
  signal: AbortSignal,
): Promise<string> {
  const {
    image,
    cpu = 1,
    memory = 5120 * MiB,
    disk,
    persistent,
    lifetimeMs,
    maxLifetimeMs,
    startTimeoutMs,
  } = env.options;
  const settings = {
    image,
    cwd: "/",
    cpu,
    memoryMiB: Math.ceil(memory / MiB),
    diskMiB: disk && Math.ceil(disk / MiB),
    timeoutMs: maxLifetimeMs,
    idleTimeoutMs: lifetimeMs,
    persistentFilesystem: persistent,
    logicalKey: task.logicalKey,
  };
  const key = randomUUID();
  let mayExist = false;
  const send = () =>
    gateway.create(settings, key, startTimeoutMs).catch((error: unknown) => {
      mayExist ||= (GATEWAY.statusOf(error) ?? 500) >= 500;
      throw error;
    });
  const discard = async (made: string | undefined) => {
    // With no list to look in, the way to learn a sandbox's id is to ask for it again under the same key.
    const id = made ?? (mayExist ? await send() : undefined);
    if (id) await gateway.terminate(id, task.hasFiles);
  };
  return createOrDiscard(
    env,
    { create: (stop) => request(GATEWAY, send, { repeatable: true, signal: stop }), discard },
    signal,
  );
}

async function placeWitness(execs: Execs, signal: AbortSignal): Promise<void> {
  const { returncode, output } = await execs.run(["mkdir", "-p", WITNESS], undefined, signal);
  if (returncode !== 0) throw new GuesthouseError("start_failed", `The sandbox cannot keep files: ${output}`);
}

async function checkWitness(env: Env, execs: Execs, signal: AbortSignal): Promise<void> {
  const { returncode } = await execs.run(["test", "-e", WITNESS], undefined, signal);
  if (returncode !== 0) throw stateLost(GATEWAY, env.options.taskId);
}
