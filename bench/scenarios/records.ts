import assert from "node:assert/strict";
import { createEnvironment, type Environment, RecordReader } from "../../src/index.ts";
import { local } from "../backends.ts";
import { type Contender, race, type Scenario } from "../harness.ts";
import { scratch } from "../scratch.ts";

const ROUNDS = 300;

function echo(env: Environment): Contender {
  return { run: async () => assert.equal((await env.execute("echo hi")).output, "hi\n") };
}

const name = "warm echo with records, local";

export default {
  name,
  needs: local.needs,
  async *run() {
    using scratchFolder = scratch();
    const folder = scratchFolder.path;
    const options = { ...local.options, env: { API_TOKEN: "a value to search for" } };
    await using recorded = await createEnvironment({ ...options, records: { folder } });
    await using plain = await createEnvironment(options);
    const row = await race({
      name,
      ours: echo(recorded),
      peer: { name: "records off", ...echo(plain) },
      target: { timesPeerAtMost: 1.3 },
      rounds: ROUNDS,
    });
    using reader = await RecordReader.open({ folder });
    assert.ok([...reader.items()].length >= ROUNDS);
    yield row;
  },
} satisfies Scenario;
