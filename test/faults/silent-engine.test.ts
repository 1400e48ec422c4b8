import { expect, onTestFinished, test, vi } from "vitest";
import { processStarter } from "../../backends/docker/container.ts";

// The deadline is too long to wait for, so the clock is a stand-in, and the engine with it.
test("an engine that falls silent between the two requests of an exec gives an error, and is hung up on", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const start = vi.fn((_request) => new Promise(() => undefined));
  const container = { id: "silent", exec: async () => ({ start }) };
  const failure = processStarter(container, {})(["sh"], new AbortController().signal).catch((error) => error);
  await vi.advanceTimersByTimeAsync(120_000);
  expect(await Promise.race([failure, "still waiting"])).toMatchObject({ code: "backend_error", retryable: true });
  expect(start.mock.calls[0][0].abortSignal.aborted).toBe(true);
});
