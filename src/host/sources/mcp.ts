import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { type CallToolResult, ErrorCode, McpError, type Tool } from "@modelcontextprotocol/sdk/types.js";
import { abortable, TimeLimit } from "../../environment/abort.ts";
import { readAsset } from "../../environment/assets.ts";
import { cancelledError, GuesthouseError, messageOf } from "../../environment/errors.ts";
import { MiB } from "../../environment/units.ts";
import { CallFailed } from "../broker.ts";
import { Credentials, sentSecrets, variableSecrets } from "./credentials.ts";
import type { McpServer } from "./options.ts";

const MAX_TOOLS = 10_000;
const MAX_MESSAGE_BYTES = 64 * MiB;
const KEPT_STDERR_LENGTH = 64_000;
const SHOWN_STDERR_LENGTH = 1000;
/** The SDK gives up after a minute by default. Here the signal decides. */
const NO_TIMEOUT = 2 ** 31 - 1;

/** The link to one MCP server. All that comes from it has the server's credentials masked. */
export class McpConnection {
  readonly #name: string;
  readonly #server: McpServer;
  readonly #credentials: Credentials;
  readonly #client = new Client({ name: "guesthouse", version: JSON.parse(readAsset("package.json")).version });
  #stderr = "";

  constructor(name: string, server: McpServer) {
    this.#name = name;
    this.#server = server;
    const query = server.url ? new URL(server.url).searchParams : [];
    const sent = sentSecrets([...Object.entries(server.headers), ...query]);
    this.#credentials = new Credentials([...sent, ...variableSecrets(server.env), ...server.secrets]);
  }

  /** Connects, and lists the tools. The caller closes the connection, also if this fails. */
  async open(signal: AbortSignal | undefined): Promise<Tool[]> {
    using stop = new TimeLimit(this.#server.startTimeoutMs, signal);
    try {
      stop.signal.throwIfAborted();
      const connected = this.#client.connect(this.#transport(), { timeout: NO_TIMEOUT });
      const tools = await abortable(
        connected.then(() => this.#listTools()),
        stop.signal,
      );
      return this.#credentials.maskJson(tools) as Tool[];
    } catch (error) {
      if (signal?.aborted) throw cancelledError(signal.reason, "start of an MCP server");
      const why = stop.signal.aborted ? `no answer in ${this.#server.startTimeoutMs / 1000} s` : this.#describe(error);
      const said = this.#credentials.mask(this.#stderr).trim().slice(-SHOWN_STDERR_LENGTH);
      const fix = `Check its ${this.#server.url ? "url and headers" : "command"}.${said && ` It said: ${said}`}`;
      throw new GuesthouseError("start_failed", `The MCP server ${this.#name} did not start: ${why}. ${fix}`);
    }
  }

  /** Gives a tool's structured result, or its text, or else its list of content. */
  async call(tool: string, input: Record<string, unknown>, signal: AbortSignal): Promise<unknown> {
    if (!this.#client.transport) throw new GuesthouseError("unavailable", `The MCP server ${this.#name} has ended.`);
    const result = await this.#client
      .callTool({ name: tool, arguments: input }, undefined, { signal, timeout: NO_TIMEOUT })
      .catch((error: unknown) => {
        const message = `The call to the MCP server ${this.#name} failed: ${this.#describe(error)}.`;
        const answered = error instanceof McpError && error.code !== ErrorCode.ConnectionClosed;
        throw answered
          ? new CallFailed("error", "tool_failed", message)
          : new GuesthouseError("outcome_unknown", message);
      });
    const { content = [], structuredContent, isError } = this.#credentials.maskJson(result) as CallToolResult;
    const texts = content.flatMap((item) => (item.type === "text" ? item.text : []));
    if (isError) throw new CallFailed("error", "tool_failed", texts.join("\n") || `${tool} failed.`);
    return structuredContent ?? (texts.length === content.length ? texts.join("\n") : content);
  }

  close(): Promise<void> {
    return this.#client.close();
  }

  #transport() {
    const { url, headers, command = "", args, env, cwd } = this.#server;
    if (url) return new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } });
    const options = { command, args, env, cwd, stderr: "pipe" as const, maxBufferSize: MAX_MESSAGE_BYTES };
    const transport = new StdioClientTransport(options);
    transport.stderr?.on("data", (chunk: Buffer) => {
      this.#stderr = `${this.#stderr}${chunk}`.slice(-KEPT_STDERR_LENGTH);
    });
    return transport;
  }

  async #listTools(): Promise<Tool[]> {
    const tools: Tool[] = [];
    let cursor: string | undefined;
    do {
      const page = await this.#client.listTools({ cursor }, { timeout: NO_TIMEOUT });
      if (tools.length + page.tools.length > MAX_TOOLS) throw new Error(`it has more than ${MAX_TOOLS} tools`);
      tools.push(...page.tools);
      cursor = page.nextCursor;
    } while (cursor);
    return tools;
  }

  #describe(error: unknown): string {
    return this.#credentials.mask(messageOf((error instanceof Error && error.cause) || error)).replace(/\.$/, "");
  }
}
