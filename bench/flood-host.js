// Runs one flood of output, and prints what it cost as JSON. It is a process of its own, on the built package, so that
// its peak memory is what a user's program would see.
import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { createEnvironment } from "guesthouse";

const { options, bytes, streamed } = JSON.parse(process.argv[2]);

function statusField(status, name) {
  return Number(status.match(new RegExp(`^${name}:\\s+(\\d+)`, "m"))[1]);
}

const peakBytes = (status) => statusField(status, "VmHWM") * 1024;

/** A command's parent is its keeper, whose parent is the resident. Both are counted. */
async function residentPeakBytes(env) {
  const { stdout: keeper } = await env.execute("cat /proc/$PPID/status");
  const { stdout: resident } = await env.execute(`cat /proc/${statusField(keeper, "PPid")}/status`);
  assert.equal(resident.split("\n")[0], "Name:\tguesthouse");
  return peakBytes(keeper) + peakBytes(resident);
}

async function flood(env) {
  let received = 0;
  const onStdout = streamed ? (chunk) => (received += chunk.length) : undefined;
  const result = await env.execute(`head -c ${bytes} /dev/zero`, { encoding: "buffer", onStdout });
  assert.equal(result.returncode, 0);
  assert.equal(streamed ? received : result.outputBytes, bytes);
}

async function timeEchoes(env, signal) {
  const times = [];
  do {
    await sleep(10);
    const startedAt = performance.now();
    assert.equal((await env.execute("echo hi")).output, "hi\n");
    times.push(performance.now() - startedAt);
  } while (!signal.aborted);
  return times;
}

const env = await createEnvironment(options);
try {
  const ended = new AbortController();
  const [echoTimes] = await Promise.all([timeEchoes(env, ended.signal), flood(env).finally(() => ended.abort())]);
  const hostBytes = peakBytes(await readFile("/proc/self/status", "utf8"));
  console.log(JSON.stringify({ hostBytes, residentBytes: await residentPeakBytes(env), echoTimes }));
} finally {
  await env.cleanup();
}
