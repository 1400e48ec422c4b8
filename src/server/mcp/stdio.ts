import { finished, type Readable, type Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { ErrorCode } from "@modelcontextprotocol/sdk/types.js";
import { z } from "zod";
import { deferred, onAbort } from "../../environment/abort.ts";
import { GuesthouseError } from "../../environment/errors.ts";
import { formatSize } from "../../environment/units.ts";
import type { McpOptions } from "./sandbox.ts";
import { MAX_MESSAGE_BYTES, McpSession } from "./session.ts";

/** For the calls that are under way when the input ends. The SDK's client sends SIGTERM after two seconds. */
const GRACE_MS = 1000;

export interface Streams {
  input: Readable;
  output: Writable;
  signal?: AbortSignal;
}

/** Serves one session until the input ends or `signal` aborts, and leaves nothing behind. */
export async function serveStdio(options: McpOptions, { input, output, signal }: Streams): Promise<void> {
  const over = deferred();
  // Each response that waits for a slow reader listens for the drain.
  output.setMaxListeners(0);
  const transport = new StdioServerTransport(input, output, { maxBufferSize: MAX_MESSAGE_BYTES });
  transport.onerror = (cause) => {
    if (cause instanceof SyntaxError) return refuse(output, ErrorCode.ParseError, "That line is not JSON.");
    if (cause instanceof z.core.$ZodError) return refuse(output, ErrorCode.InvalidRequest, "That is not JSON-RPC 2.0.");
    const message = `Cannot read the client's messages, each of at most ${formatSize(MAX_MESSAGE_BYTES)}: ${cause.message}`;
    over.reject(new GuesthouseError("protocol_error", message, { cause }));
  };
  await using session = new McpSession(options);
  await session.connect(transport);
  using _ = onAbort(signal, over.resolve);
  finished(input, { writable: false }, () => void lastResponses(session).then(over.resolve));
  await over.promise;
}

async function lastResponses(session: McpSession): Promise<void> {
  // The SDK takes a few steps from reading a request to its handler, and from there to the response.
  await sleep(0);
  await Promise.race([session.settled(), sleep(GRACE_MS, undefined, { ref: false })]);
  await sleep(0);
}

function refuse(output: Writable, code: ErrorCode, message: string): void {
  output.write(`${JSON.stringify({ jsonrpc: "2.0", id: null, error: { code, message } })}\n`);
}
