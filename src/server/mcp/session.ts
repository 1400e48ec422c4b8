import { randomUUID } from "node:crypto";
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js";
import {
  type CallToolRequest,
  CallToolRequestSchema,
  type CallToolResult,
  ErrorCode,
  ListToolsRequestSchema,
  McpError,
  type RequestId,
  type Tool,
} from "@modelcontextprotocol/sdk/types.js";
import { deferred } from "../../environment/abort.ts";
import { readAsset } from "../../environment/assets.ts";
import { GuesthouseError, messageOf } from "../../environment/errors.ts";
import { MiB } from "../../environment/units.ts";
import { debug } from "../../telemetry/activity.ts";
import { traceMcpCall } from "../../telemetry/tools.ts";
import { describeTools, type ToolResult } from "../../tools/index.ts";
import { failed } from "../../tools/result.ts";
import { type Exchange, elicitingApprover, withHowToAllow } from "./approvals.ts";
import { toMcpResult, toMcpTool } from "./catalogue.ts";
import { ProgressReporter } from "./progress.ts";
import { LazySandbox, type McpOptions } from "./sandbox.ts";

export const MAX_MESSAGE_BYTES = 10 * MiB;
const MAX_CALLS = 128;

/** One client's MCP session, on any transport. Its sandbox ends when the transport closes. */
export class McpSession implements AsyncDisposable {
  readonly id = randomUUID();
  /** Resolves once the session has ended, and left nothing behind. */
  readonly closed: Promise<void>;
  /** Hears of a call that has ended and, as it was cancelled, gets no response. */
  onCancelled: ((request: RequestId) => void) | undefined;
  readonly #options: McpOptions;
  readonly #server: Server;
  readonly #sandbox: LazySandbox;
  readonly #tools: Tool[];
  readonly #calls = new Set<Promise<ToolResult>>();

  constructor(options: McpOptions) {
    this.#options = options;
    this.#tools = describeTools(options).map(toMcpTool);
    this.#sandbox = new LazySandbox(this.id, options);
    // Not the SDK's McpServer, which would check the arguments itself: the Toolbox does that for every surface.
    this.#server = new Server(
      { name: "guesthouse", title: "Guesthouse", version: JSON.parse(readAsset("package.json")).version },
      { capabilities: { tools: {} } },
    );
    this.#server.setRequestHandler(ListToolsRequestSchema, () => ({ tools: this.#tools }));
    this.#server.setRequestHandler(CallToolRequestSchema, ({ params }, exchange) => this.#answer(params, exchange));
    this.#server.onerror = (error) => debug("mcp session %s: a message failed with %s", this.id, error.name);
    const disconnected = deferred();
    this.#server.onclose = disconnected.resolve;
    this.closed = disconnected.promise.then(() => this.#sandbox.close());
  }

  get isBusy(): boolean {
    return this.#calls.size > 0;
  }

  connect(transport: Transport): Promise<void> {
    return this.#server.connect(transport);
  }

  /** Resolves once the calls that are now under way have ended. */
  async settled(): Promise<void> {
    await Promise.all(this.#calls);
  }

  async close(): Promise<void> {
    await this.#server.close();
    await this.closed;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #answer(params: CallToolRequest["params"], exchange: Exchange): Promise<CallToolResult> {
    if (!this.#tools.some(({ name }) => name === params.name)) {
      throw new McpError(ErrorCode.InvalidParams, `There is no tool ${JSON.stringify(params.name.slice(0, 100))}.`);
    }
    const call = traceMcpCall({ tool: params.name, session: this.id, meta: params._meta }, () =>
      this.#call(params, exchange),
    );
    this.#calls.add(call);
    try {
      return toMcpResult(withHowToAllow(await call));
    } finally {
      this.#calls.delete(call);
      if (exchange.signal.aborted) this.onCancelled?.(exchange.requestId);
    }
  }

  async #call({ name, arguments: args, _meta }: CallToolRequest["params"], exchange: Exchange): Promise<ToolResult> {
    if (this.#calls.size >= MAX_CALLS) {
      const message = `A session may have ${MAX_CALLS} calls under way at once. Wait for one to end.`;
      return failed(new GuesthouseError("limit_exceeded", message, { retryable: true }));
    }
    const { onWarning } = this.#options;
    const token = _meta?.progressToken;
    using progress =
      token === undefined ? undefined : new ProgressReporter(exchange, token, (error) => onWarning(messageOf(error)));
    const canAsk = this.#server.getClientCapabilities()?.elicitation?.form !== undefined;
    return await this.#sandbox.call(name, args, {
      signal: exchange.signal,
      approve: canAsk ? elicitingApprover(exchange) : null,
      onOutput: progress && ((_, text) => progress.add(text)),
    });
  }
}
