import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { onTestFinished } from "vitest";
import { serveHttp } from "../../../src/server/mcp/http.ts";
import { project } from "../../support/cli.ts";

export const TOKEN = "a-token-for-the-tests";

export const INITIALIZE = {
  jsonrpc: "2.0",
  id: 0,
  method: "initialize",
  params: { protocolVersion: "2025-06-18", capabilities: {}, clientInfo: { name: "raw", version: "1" } },
};

/** The SDK's client. It has listed the tools, so it holds each result to its output schema. */
export async function connect(transport, elicit?) {
  const client = new Client({ name: "test", version: "1" }, { capabilities: elicit ? { elicitation: {} } : {} });
  if (elicit) client.setRequestHandler(ElicitRequestSchema, ({ params }, { signal }) => elicit(params, signal));
  await client.connect(transport);
  onTestFinished(() => client.close());
  const { tools } = await client.listTools();
  const call = (name: string, args, options?) => client.callTool({ name, arguments: args }, undefined, options);
  const execute = async (command: string) => (await call("execute", { command })).structuredContent;
  /** Leaves a process in the sandbox, and gives its id. */
  const linger = async () => Number((await execute("sleep 300 >/dev/null 2>&1 & echo $!")).stdout);
  return { client, transport, tools, call, execute, linger };
}

export function httpTransport(url: string, token = TOKEN) {
  const requestInit = { headers: { authorization: `Bearer ${token}` } };
  return new StreamableHTTPClientTransport(new URL(url), { requestInit });
}

/** A server in this process. By default it is on the local backend, and allows everything. */
export async function startServer({ environment = {}, limits = {}, ...options } = {}) {
  const folder = project();
  const local = { backend: "local", cwd: folder, policy: { default: "allow" } };
  const warnings: string[] = [];
  const listener = await serveHttp(
    {
      environment: "backend" in environment ? environment : { ...local, ...environment },
      onWarning: (message) => warnings.push(message),
      ...options,
    },
    { token: TOKEN },
    limits,
  );
  onTestFinished(listener.close);
  const url = `http://${listener.address}/mcp`;
  const post = (body, headers = {}) =>
    fetch(url, {
      method: "POST",
      headers: {
        authorization: `Bearer ${TOKEN}`,
        accept: "application/json, text/event-stream",
        "content-type": "application/json",
        ...headers,
      },
      body: typeof body === "string" ? body : JSON.stringify(body),
    });
  return { folder, listener, warnings, post, join: (elicit?) => connect(httpTransport(url), elicit) };
}
