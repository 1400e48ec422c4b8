import { createRequire } from "node:module";
import type * as OpenTelemetry from "@opentelemetry/api";

export type Api = typeof OpenTelemetry;

/** Where every copy of version 1 of the API keeps the providers that an SDK has registered. */
const REGISTRY = Symbol.for("opentelemetry.js.api.1");

const load = createRequire(import.meta.url);
let api: Api | undefined;

/** Undefined until an SDK is registered, so that a program without one never loads the API. */
export function activeApi(): Api | undefined {
  const registry: { trace?: unknown; metrics?: unknown } | undefined = Reflect.get(globalThis, REGISTRY);
  if (!registry?.trace && !registry?.metrics) return undefined;
  api ??= load("@opentelemetry/api") as Api;
  return api;
}
