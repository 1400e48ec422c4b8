import { createRequire } from "node:module";
import { expect, test } from "vitest";
import { createEnvironment } from "../../src/create.ts";
import { activeApi } from "../../src/telemetry/api.ts";

const loaded = () => Object.keys(createRequire(import.meta.url).cache).some((path) => path.includes("@opentelemetry"));

test("the API is not even loaded until an SDK registers", async () => {
  await using env = await createEnvironment({ backend: "local" });
  await env.execute("true");
  expect([activeApi(), loaded()]).toEqual([undefined, false]);

  const { trace, ProxyTracerProvider } = await import("@opentelemetry/api");
  trace.setGlobalTracerProvider(new ProxyTracerProvider());
  await env.execute("true");
  expect(loaded()).toBe(true);
});
