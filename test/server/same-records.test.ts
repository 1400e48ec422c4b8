import { join } from "node:path";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { expect, test } from "vitest";
import { Client } from "../../src/client/index.ts";
import { loadConfig } from "../../src/config/load.ts";
import { createEnvironment } from "../../src/create.ts";
import { RecordReader } from "../../src/records/reader.ts";
import { Toolbox } from "../../src/tools/index.ts";
import { cliPath, project } from "../support/cli.ts";
import { connect } from "./mcp/client.ts";

const CONFIG = `
terminal: { env: local }
sync: [{ host: work }]
records: { folder: records }
policy:
  default: allow
  ask: [{ command: touch }]
  deny: [{ command: rm }]
`;

/** What differs between any two runs. */
const VARYING = /^(\w+Ms|executionId|runIdentity|environment)$/;

async function scenario(call) {
  await call("write_file", { path: "a.txt", content: "one\n" });
  await call("execute", { command: "cat a.txt; exit 3" });
  await call("execute", { command: "touch yes" });
  await call("execute", { command: "touch no" });
  await call("execute", { command: "rm a.txt" });
  await call("run_python", { code: "open('b.txt', 'w').write('two')\nresult = workspace.read_text('a.txt')" });
  await call("read_file", { path: "b.txt" });
}

const decide = (question: string) => ({ decision: question.includes("touch yes") ? "allow_once" : "deny" });
const approve = ({ action }) => decide(action.command);

async function library(config: string) {
  const loaded = await loadConfig(config);
  await using environment = await createEnvironment(loaded.environment);
  await using toolbox = new Toolbox(environment, { session: "library", guest: await loaded.guest() });
  await scenario((name, args) => toolbox.call(name, args, { approve }));
}

async function mcp(config: string) {
  const transport = new StdioClientTransport({ command: process.execPath, args: [cliPath, "mcp", "--config", config] });
  const { client, call } = await connect(transport, ({ message }) => ({ action: "accept", content: decide(message) }));
  await scenario(call);
  await client.close();
}

async function appServer(config: string) {
  await using client = await Client.spawn({ config });
  await using session = await client.start({ approve });
  await scenario((name, args) => session.call(name, args));
}

async function recordsOf(surface) {
  const folder = project({ "guesthouse.yaml": CONFIG, "work/.keep": "" });
  await surface(join(folder, "guesthouse.yaml"));
  using reader = await RecordReader.open({ folder: join(folder, "records") });
  const items = [...reader.items()].map((item) => reader.resolve(item));
  expect(new Set(items.map(({ session }) => session))).toEqual(new Set([expect.any(String)]));
  const kept = items.map(({ id, parent, kind, status, data }) => ({ id, parent, kind, status, data }));
  const text = JSON.stringify(kept, (key, value) => (VARYING.test(key) ? typeof value : value));
  return JSON.parse(text.replaceAll(folder, "PROJECT"));
}

test("one scenario leaves the same records through the library, MCP and the app-server", async () => {
  const expected = await recordsOf(library);
  expect(expected.map(({ kind, status }) => `${kind} ${status}`)).toEqual(
    expect.arrayContaining(["file ok", "approval allowed", "approval denied", "decision denied", "run completed"]),
  );
  expect(await recordsOf(mcp)).toEqual(expected);
  expect(await recordsOf(appServer)).toEqual(expected);
});
