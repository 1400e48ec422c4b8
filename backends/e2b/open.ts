import { Sandbox as Remote, type SandboxInfo } from "e2b";
import type { Sandbox } from "../../src/environment/backend.ts";
import type { BaseEnvironment } from "../../src/environment/base.ts";
import { GuesthouseError } from "../../src/environment/errors.ts";
import { createOrDiscard } from "../cloud/create.ts";
import { labelsFor, named, sandboxName } from "../cloud/labels.ts";
import { request, requestIfPresent, snapshotMissing, stateLost } from "../cloud/request.ts";
import { Account } from "./account.ts";
import type { ParsedOptions } from "./options.ts";
import { toSandbox } from "./sandbox.ts";
import { E2B } from "./vendor.ts";

const MAKER = "guesthouse-maker";
const SETTINGS = "guesthouse-settings";

type Env = BaseEnvironment<ParsedOptions>;

export async function open(env: Env, signal: AbortSignal): Promise<Sandbox> {
  const account = new Account();
  if (!env.options.persistent) return toSandbox(env, account, await create(env, account, signal));

  const name = sandboxName(env);
  const { taskId } = env.options;
  const [found] = await account.find(named(name));
  const resumed = found && (await resume(env, account, found, signal));
  if (!resumed && (found || (await account.tasks.get(name)))) throw stateLost(E2B, taskId);
  const remote = resumed ?? (await create(env, account, signal));
  await account.tasks
    .set(name, { id: remote.sandboxId, taskId: taskId ?? null })
    .catch((error: Error) => env.warn(`The task could not be noted, so its loss would go unseen: ${error.message}`));
  return { ...toSandbox(env, account, remote), created: !resumed };
}

async function create(env: Env, account: Account, signal: AbortSignal): Promise<Remote> {
  const { snapshot, template, lifetimeMs, startTimeoutMs, network, persistent } = env.options;
  const send = () =>
    Remote.create(snapshot?.id ?? template, {
      ...account.connection,
      metadata: { ...labelsFor(env), [MAKER]: env.id, [SETTINGS]: describeSettings(env.options) },
      timeoutMs: lifetimeMs,
      lifecycle: { onTimeout: persistent ? "pause" : "kill", autoResume: false },
      allowInternetAccess: network === true,
      // By default, whoever knows a sandbox's id can reach its ports.
      network: { allowPublicTraffic: false },
      requestTimeoutMs: Math.max(startTimeoutMs, 60_000),
    });
  const discard = async (made: Remote | undefined) => {
    for (const { sandboxId } of made ? [made] : await account.find({ [MAKER]: env.id })) await account.kill(sandboxId);
  };
  try {
    return await createOrDiscard(env, { create: (stop) => request(E2B, send, { signal: stop }), discard }, signal);
  } catch (cause) {
    if (E2B.statusOf(cause) !== 404) throw cause;
    if (snapshot) throw snapshotMissing(E2B, snapshot.id, cause);
    const message = `E2B has no template ${JSON.stringify(template)}. A Docker image must first be built into one.`;
    throw new GuesthouseError("start_failed", message, { cause });
  }
}

function resume(env: Env, account: Account, found: SandboxInfo, signal: AbortSignal): Promise<Remote | undefined> {
  const [made, wanted] = [found.metadata[SETTINGS], describeSettings(env.options)];
  if (made !== wanted) {
    throw new GuesthouseError(
      "invalid_argument",
      `This task's sandbox was made with ${made}, and cannot change to ${wanted}. Set those again, choose another ` +
        "taskId, or remove the task with `guesthouse rm`.",
    );
  }
  const options = { ...account.connection, timeoutMs: env.options.lifetimeMs };
  return requestIfPresent(E2B, () => Remote.connect(found.sandboxId, options), signal);
}

function describeSettings({ template, network }: ParsedOptions): string {
  return `template ${template} and network ${network === true}`;
}
