import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { abortable } from "../../src/environment/abort.ts";
import { Kind } from "../../src/environment/resident/frames.ts";
import { frame, Impostor } from "./impostor.ts";

// The fake clock does not reach this module by itself.
vi.mock("node:timers/promises", async (original) => ({
  ...(await original()),
  setTimeout: (ms, _, { signal }) => abortable(new Promise((resolve) => setTimeout(resolve, ms)), signal),
}));
beforeEach(() => void vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "setInterval", "clearInterval"] }));
afterEach(() => void vi.useRealTimers());

/** Moves the clock on until `work` settles, and gives its error with the seconds that it took. */
async function failureOf(work: Promise<unknown>) {
  let failure: object | undefined;
  work.then(
    () => (failure = {}),
    ({ code, message }) => (failure = { code, message }),
  );
  let seconds = 0;
  for (; !failure && seconds < 600; seconds++) await vi.advanceTimersByTimeAsync(1000);
  return { ...failure, seconds };
}

const silent = () => [];

/** Shows that it is alive, and does nothing that it is asked. */
async function* stalling() {
  for (;;) {
    yield frame(Kind.ping, 0);
    await new Promise((resolve) => setTimeout(resolve, 1000));
  }
}

test.each([
  ["resident", "says nothing at all", { boot: silent }, "start_failed", 65],
  ["resident", "never greets", { hello: silent }, "outcome_unknown", 45],
  ["resident", "pings and never greets", { hello: stalling }, "start_failed", 75],
  ["resident", "never answers a command", { answer: silent }, "outcome_unknown", 45],
  ["resident", "pings and ignores a timeout", { answer: stalling }, "outcome_unknown", 260],
  ["one-shot", "says nothing at all", { boot: silent }, "start_failed", 65],
  ["one-shot", "beats and ignores a timeout", { answer: silent }, "outcome_unknown", 35],
])("a sandbox of the %s driver that %s fails the call in time", async (driver, _, script, code, withinSeconds) => {
  const env = new Impostor({ driver, ...script });
  const failure = await failureOf(env.execute("true", { timeoutMs: 5000 }));
  expect(failure).toMatchObject({ code });
  expect(failure.seconds).toBeLessThanOrEqual(withinSeconds);
  expect((await failureOf(env.cleanup())).seconds).toBeLessThanOrEqual(15);
});

test("a lifeline that ends by itself breaks the link, so that the next call makes a new one", async () => {
  const env = new Impostor({ driver: "one-shot" });
  const { driver } = await env.session();
  env.voices[0].say(env.voices[0].record("end"));
  await vi.waitFor(() => expect(driver.closed).toBe(true));
  await env.cleanup();
});
