import { addAbortSignal, PassThrough, type Readable, type Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { ErrorCode, type RequestId } from "@modelcontextprotocol/sdk/types.js";
import { readLines } from "../../batch/lines.ts";
import { abortable } from "../../environment/abort.ts";
import { formatSize } from "../../environment/units.ts";
import type { McpOptions } from "./sandbox.ts";
import { MAX_MESSAGE_BYTES, McpSession } from "./session.ts";

/** For the calls that are under way when the input ends. */
const GRACE_MS = 2000;
const TOO_LARGE = `A message may be at most ${formatSize(MAX_MESSAGE_BYTES)}.`;
const ID = String.raw`"id"\s*:\s*(?:(\d+)|"([^"\\]*)")`;
const VERSION = String.raw`"jsonrpc"\s*:\s*"2\.0"`;
const FIRST_ID = new RegExp(String.raw`^\s*\{\s*(?:${VERSION}\s*,\s*)?${ID}`);
const LAST_ID = new RegExp(String.raw`,\s*${ID}(?:\s*,\s*${VERSION})?\s*\}\s*$`);
const LINE_END = Buffer.from("\n");

export interface Streams {
  input: Readable;
  output: Writable;
  signal: AbortSignal;
}

/** Serves one session until the input ends or `signal` aborts, and leaves nothing behind. */
export async function serveStdio(options: McpOptions, { input, output, signal }: Streams): Promise<void> {
  // Each response that waits for a slow reader listens for the drain.
  output.setMaxListeners(0);
  // The SDK gets whole lines that fit. At one that is too long it would end the session, and so the sandbox.
  const lines = new PassThrough();
  const transport = new StdioServerTransport(lines, output, { maxBufferSize: Number.POSITIVE_INFINITY });
  transport.onerror = (error) => {
    if (error instanceof SyntaxError) refuse(output, ErrorCode.ParseError, "That line is not JSON.");
    else refuse(output, ErrorCode.InvalidRequest, "That is not a JSON-RPC 2.0 message.");
  };
  await using session = new McpSession(options);
  await session.connect(transport);
  try {
    for await (const { bytes } of readLines(addAbortSignal(signal, input))) {
      if (!bytes || bytes.length > MAX_MESSAGE_BYTES) refuse(output, ErrorCode.InvalidRequest, TOO_LARGE, idOf(bytes));
      else if (bytes.some((byte) => byte > 0x20)) lines.write(Buffer.concat([bytes, LINE_END]));
    }
    await abortable(lastResponses(session), signal);
  } catch (error) {
    if (!signal.aborted) throw error;
  }
}

async function lastResponses(session: McpSession): Promise<void> {
  // The SDK takes a few steps from reading a request to its handler, and from there to the response.
  await sleep(0);
  await Promise.race([session.settled(), sleep(GRACE_MS, undefined, { ref: false })]);
  await sleep(0);
}

/** Without its id, a client would wait for an answer until its timeout. Clients write it first or last. */
function idOf(line: Buffer | null): RequestId | null {
  if (!line) return null;
  const [, number, text = null] =
    FIRST_ID.exec(`${line.subarray(0, 200)}`) ?? LAST_ID.exec(`${line.subarray(-200)}`) ?? [];
  return number ? Number(number) : text;
}

function refuse(output: Writable, code: ErrorCode, message: string, id: RequestId | null = null): void {
  output.write(`${JSON.stringify({ jsonrpc: "2.0", id, error: { code, message } })}\n`);
}
