import { Sandbox as Remote, type SandboxInfo } from "e2b";
import type { Sandbox } from "../../src/environment/backend.ts";
import type { BaseEnvironment } from "../../src/environment/base.ts";
import { GuesthouseError } from "../../src/environment/errors.ts";
import { createOrDiscard } from "../cloud/create.ts";
import { type FixedSettings, madeBy, originLabels, refuseChanges } from "../cloud/fixed-settings.ts";
import { labelsFor, named, sandboxName } from "../cloud/labels.ts";
import { request, requestIfPresent, snapshotMissing, stateLost } from "../cloud/request.ts";
import { Account } from "./account.ts";
import type { ParsedOptions } from "./options.ts";
import { toSandbox } from "./sandbox.ts";
import { E2B } from "./vendor.ts";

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
      metadata: { ...labelsFor(env), ...originLabels(env, fixedSettings(env.options)) },
      timeoutMs: lifetimeMs,
      lifecycle: { onTimeout: persistent ? "pause" : "kill", autoResume: false },
      allowInternetAccess: network === true,
      // By default, whoever knows a sandbox's id can reach its ports.
      network: { allowPublicTraffic: false },
      requestTimeoutMs: Math.max(startTimeoutMs, 60_000),
    });
  const discard = async (made: Remote | undefined) => {
    for (const { sandboxId } of made ? [made] : await account.find(madeBy(env))) await account.kill(sandboxId);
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
  refuseChanges(found.metadata, fixedSettings(env.options));
  const options = { ...account.connection, timeoutMs: env.options.lifetimeMs };
  return requestIfPresent(E2B, () => Remote.connect(found.sandboxId, options), signal);
}

function fixedSettings({ template, network }: ParsedOptions): FixedSettings {
  return { template, network: network === true };
}
