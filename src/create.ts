import { type BackendOptions, loadBackend } from "../backends/registry.ts";
import { syncInterceptor } from "../sync/interceptor.ts";
import { FileSyncManager } from "../sync/manager.ts";
import type { MappingInput } from "../sync/mapping.ts";
import type { SyncReport } from "../sync/report.ts";
import type { Hooks } from "./environment/backend.ts";
import type { BaseEnvironment } from "./environment/base.ts";

export type EnvironmentOptions = {
  [Name in keyof BackendOptions]: { backend: Name } & BackendOptions[Name];
}[keyof BackendOptions] & {
  /** Host folders to push before each call and to pull after it. */
  sync?: readonly MappingInput[];
};

export interface CreateContext extends Hooks {
  /** Gives up the start, and leaves nothing behind. */
  signal?: AbortSignal;
  /** Hears what each automatic push or pull moved. */
  onSync?(report: SyncReport): void;
}

/** An environment, and the manager of the mappings in its `sync` option. */
export type Environment = BaseEnvironment & { readonly sync: FileSyncManager };

/** Starts an environment on the backend that `options` names. It never falls back to another. */
export async function createEnvironment(
  { sync: mappings = [], ...options }: EnvironmentOptions,
  { signal, onSync, ...hooks }: CreateContext = {},
): Promise<Environment> {
  const Backend = await loadBackend(options.backend);
  // The constructor checks its options itself.
  const environment = new Backend(options as never, hooks);
  const sync = new FileSyncManager(environment, mappings);
  if (sync.mappings.some(({ inPlace }) => !inPlace)) environment.intercept(syncInterceptor(environment, sync, onSync));
  await environment.start({ ...sync.startOptions(), signal });
  return Object.assign(environment, { sync });
}
