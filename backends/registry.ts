import type { Backend, Hooks } from "../src/environment/backend.ts";
import type { BaseEnvironment } from "../src/environment/base.ts";
import { GuesthouseError } from "../src/environment/errors.ts";
import type { LocalOptions } from "./local.ts";

export interface EnvironmentClass {
  readonly backend: Backend;
  new (options: never, hooks?: Hooks): BaseEnvironment;
}

/** The options of each backend, by its name. */
export interface BackendOptions {
  local: LocalOptions;
}

/** Each is imported on first use, so that a program pays only for the backend that it chose. */
const loaders = new Map<string, () => Promise<EnvironmentClass>>([
  ["local", async () => (await import("./local.ts")).LocalEnvironment],
]);

export function backendNames(): string[] {
  return [...loaders.keys()];
}

export async function loadBackend(name: string): Promise<EnvironmentClass> {
  const load = loaders.get(name);
  if (load) return load();
  throw new GuesthouseError(
    "unknown_backend",
    `There is no backend named ${JSON.stringify(name)}. Choose one of: ${backendNames().join(", ")}.`,
  );
}
