// Meets one flood for each message, in a process whose heap is small. It says how that ended, and what it held.
import { FLOODS } from "./floods.ts";
import { Impostor } from "./impostor.ts";

function inUse() {
  // Buffers that one collection has found dead are counted until the next.
  gc();
  gc();
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}

process.on("message", async (index: number) => {
  const { act, ...script } = FLOODS[index];
  const before = inUse();
  let most = before;
  // The small heap catches a spike of objects. Buffers lie outside it, so they are weighed as each flood ends.
  function* weighed(pieces) {
    let held = [];
    try {
      for (const piece of pieces) {
        yield* held;
        held = [piece];
      }
    } finally {
      most = Math.max(most, inUse());
    }
    yield* held;
  }
  for (const part of ["boot", "hello", "answer"]) {
    const play = script[part];
    if (play) script[part] = (...args) => weighed(play(...args));
  }
  const env = new Impostor(script);
  const ending = await act(env).then(String, (error) => `${error.name} ${error.code}: ${error.message}`);
  await env.cleanup();
  process.send({ ending: ending.slice(0, 1000), heldMiB: (most - before) / 2 ** 20 });
});
