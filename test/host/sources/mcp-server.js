// An MCP server on the SDK. With the argument "stdio" it serves there; otherwise a test mounts it.
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { z } from "zod";

const say = (text) => ({ content: [{ type: "text", text }] });

export function createMcpServer() {
  const server = new McpServer({ name: "test", version: "1" });
  server.registerTool(
    "add-up",
    {
      description: "Adds two numbers.",
      inputSchema: { a: z.number(), b: z.number().default(1) },
      outputSchema: { sum: z.number() },
      annotations: { readOnlyHint: true },
    },
    ({ a, b }) => ({ content: [], structuredContent: { sum: a + b } }),
  );
  server.registerTool("about", {}, ({ requestInfo }) =>
    say(JSON.stringify({ pid: process.pid, env: process.env, headers: requestInfo?.headers })),
  );
  server.registerTool("import", {}, () => ({ ...say(`No: ${process.env.API_TOKEN}`), isError: true }));
  server.registerTool("crash", {}, () => process.exit(1));
  return server;
}

if (process.argv[2] === "stdio") await createMcpServer().connect(new StdioServerTransport());
