import { type BackendOptions, loadBackend } from "../backends/registry.ts";
import type { Hooks } from "./environment/backend.ts";
import type { BaseEnvironment } from "./environment/base.ts";

export type EnvironmentOptions = {
  [Name in keyof BackendOptions]: { backend: Name } & BackendOptions[Name];
}[keyof BackendOptions];

export interface CreateContext extends Hooks {
  /** Gives up the start, and leaves nothing behind. */
  signal?: AbortSignal;
}

/** Starts an environment on the backend that `options` names. It never falls back to another. */
export async function createEnvironment(
  options: EnvironmentOptions,
  { signal, ...hooks }: CreateContext = {},
): Promise<BaseEnvironment> {
  const Environment = await loadBackend(options.backend);
  // The constructor checks its options itself.
  const environment = new Environment(options as never, hooks);
  await environment.start({ signal });
  return environment;
}
