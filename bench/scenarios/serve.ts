import assert from "node:assert/strict";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Client, type Notice, type SessionEvent } from "../../src/client/index.ts";
import { createEnvironment, loadConfig, RecordReader } from "../../src/index.ts";
import { type Row, race, type Scenario } from "../harness.ts";

const ROUNDS = 300;
const SESSIONS = 100;
const CALLS = 5;
const LINES = 200;
const COMMAND_MS = 1000;

async function callCost(client: Client, config: string, folder: string): Promise<Row> {
  await using direct = await createEnvironment((await loadConfig(config)).environment);
  await using session = await client.start();
  const served = async () => {
    const result = await session.call("execute", { command: "echo hi" });
    assert.equal(result.ok && result.data.output, "hi\n");
  };
  const row = await race({
    name: "tool call over stdio, records on",
    ours: { run: served },
    peer: { name: "env.execute", run: async () => assert.equal((await direct.execute("echo hi")).output, "hi\n") },
    target: { timesPeerAtMost: 2 },
    rounds: ROUNDS,
  });
  using reader = await RecordReader.open({ folder });
  assert.ok([...reader.items({ session: session.id })].length >= ROUNDS);
  return row;
}

async function firstDelta(client: Client): Promise<Row> {
  await using session = await client.start();
  const startedAt = performance.now();
  let firstMs = Number.POSITIVE_INFINITY;
  const onOutput = () => {
    firstMs = Math.min(firstMs, performance.now() - startedAt);
  };
  await session.call("execute", { command: `echo first; sleep ${COMMAND_MS / 1000}` }, { onOutput });
  const peer = { name: "the whole call", value: performance.now() - startedAt };
  return { name: "first output delta of a 1 s command", unit: "ms", ours: firstMs, peer, target: { timesFaster: 2 } };
}

/** Counts the events that are out of place, and the calls whose deltas do not add up to their output. */
async function crowd(client: Client): Promise<Row> {
  let faults = 0;
  const start = () => {
    let last = 0;
    const onEvent = (event: SessionEvent | Notice) => {
      if (!("seq" in event) || event.seq !== ++last) faults++;
    };
    return client.start({ onEvent });
  };
  const sessions = await Promise.all(Array.from({ length: SESSIONS }, start));
  const calls = sessions.flatMap((session) =>
    Array.from({ length: CALLS }, async (_, call) => {
      const mark = `${session.id}/${call}`;
      const command = `for n in $(seq ${LINES}); do echo ${mark} $n; done`;
      const deltas: string[] = [];
      const result = await session.call("execute", { command }, { onOutput: (_, text) => deltas.push(text) });
      const expected = Array.from({ length: LINES }, (_, line) => `${mark} ${line + 1}\n`).join("");
      if (!result.ok || deltas.join("") !== expected) faults++;
    }),
  );
  await Promise.all(calls);
  await Promise.all(sessions.map((session) => session.close()));
  const name = `events lost or reordered, ${SESSIONS} sessions at once`;
  return { name, unit: "count", ours: faults, target: { atMost: 0 } };
}

export default {
  name: "app-server",
  async *run() {
    const folder = await mkdtemp(join(tmpdir(), "guesthouse-bench-"));
    await using _ = { [Symbol.asyncDispose]: () => rm(folder, { recursive: true, force: true }) };
    const config = join(folder, "guesthouse.yaml");
    // A hundred runs of the user's own start-up files would measure those, and fight over their locks.
    const terminal = { env: "local", cwd: folder, auto_source_bashrc: false };
    await writeFile(config, JSON.stringify({ terminal, policy: { default: "allow" }, records: { folder } }));
    await using client = await Client.spawn({ config });
    yield await callCost(client, config, folder);
    yield await firstDelta(client);
    yield await crowd(client);
  },
} satisfies Scenario;
