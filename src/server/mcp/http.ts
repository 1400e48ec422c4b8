import type { IncomingMessage, ServerResponse } from "node:http";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { messageOf } from "../../environment/errors.ts";
import { type Listener, type ListenOptions, listen } from "../listener.ts";
import type { McpOptions } from "./sandbox.ts";
import { MAX_MESSAGE_BYTES, McpSession } from "./session.ts";

export const MCP_PATH = "/mcp";
/** JSON-RPC's code for an error of the server's own. */
const REFUSED = -32_000;

export interface HttpLimits {
  maxSessions?: number;
  /** How long a session lasts with no call under way and no stream open. */
  idleTimeoutMs?: number;
}

/** Serves streamable HTTP. Closing the listener ends every session. */
export async function serveHttp(
  options: McpOptions,
  listening: ListenOptions,
  { maxSessions = 128, idleTimeoutMs = 30 * 60_000 }: HttpLimits = {},
): Promise<Listener> {
  const sessions = new Map<string, HttpSession>();
  const onError = (error: unknown) => options.onWarning(messageOf(error));

  async function begin(request: IncomingMessage, response: ServerResponse): Promise<void> {
    if (sessions.size >= maxSessions) {
      return refuse(response, 429, `This server holds ${maxSessions} sessions. End one, or raise --max-sessions.`);
    }
    const entry = new HttpSession(options, idleTimeoutMs, onError);
    const { id, closed } = entry.session;
    sessions.set(id, entry);
    // It keeps its place until its sandbox is gone.
    void closed.then(() => sessions.delete(id));
    await entry.begin(request, response);
  }

  function route(request: IncomingMessage, response: ServerResponse): Promise<void> | void {
    if (request.url?.replace(/\/?(\?.*)?$/, "") !== MCP_PATH) return refuse(response, 404, `MCP is at ${MCP_PATH}.`);
    const id = request.headers["mcp-session-id"];
    if (id === undefined) return begin(request, response);
    const entry = sessions.get(String(id));
    return entry ? entry.handle(request, response) : refuse(response, 404, "No such session. Initialize a new one.");
  }

  const listener = await listen(listening, { request: route, onError });
  const close = async () => {
    await Promise.all([listener.close(), ...[...sessions.values()].map(({ session }) => session.close())]);
  };
  return { ...listener, close, [Symbol.asyncDispose]: close };
}

/** Ends a session whose client has gone. Most never send DELETE. */
class HttpSession {
  readonly session: McpSession;
  readonly #transport: StreamableHTTPServerTransport;
  readonly #idle: NodeJS.Timeout;
  #openRequests = 0;

  constructor(options: McpOptions, idleTimeoutMs: number, onError: (error: unknown) => void) {
    this.session = new McpSession(options);
    this.#transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: () => this.session.id,
      maxRequestBodySize: MAX_MESSAGE_BYTES,
      // DELETE is answered once the sandbox is gone.
      onsessionclosed: () => this.session.close(),
    });
    // The SDK would keep the stream open for a response that never comes.
    this.session.onCancelled = (request) => this.#transport.closeSSEStream(request);
    this.#idle = setTimeout(() => {
      if (this.#openRequests > 0 || this.session.isBusy) this.#idle.refresh();
      else this.session.close().catch(onError);
    }, idleTimeoutMs);
    void this.session.closed.then(() => clearTimeout(this.#idle));
  }

  /** Takes the first request. The SDK refuses any but `initialize`, and then there is no session. */
  async begin(request: IncomingMessage, response: ServerResponse): Promise<void> {
    await this.session.connect(this.#transport);
    try {
      await this.handle(request, response);
    } finally {
      if (this.#transport.sessionId === undefined) await this.session.close();
    }
  }

  handle(request: IncomingMessage, response: ServerResponse): Promise<void> {
    this.#openRequests++;
    response.once("close", () => {
      this.#openRequests--;
      this.#idle.refresh();
    });
    return this.#transport.handleRequest(request, response);
  }
}

function refuse(response: ServerResponse, status: number, message: string): void {
  response.writeHead(status, { "Content-Type": "application/json" });
  response.end(JSON.stringify({ jsonrpc: "2.0", id: null, error: { code: REFUSED, message } }));
}
