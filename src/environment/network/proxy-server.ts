import { once } from "node:events";
import {
  createServer,
  type IncomingMessage,
  request as requestUpstream,
  type Server,
  type ServerResponse,
} from "node:http";
import type { Duplex } from "node:stream";
import { pipeline } from "node:stream/promises";
import { GuesthouseError, hasCode, messageOf } from "../errors.ts";
import type { ConnectCall } from "../interceptor.ts";
import { splice } from "./tunnel.ts";

const HOP_HEADERS = new Set(["host", "connection", "keep-alive", "proxy-connection", "proxy-authorization", "upgrade"]);

type Connect = (call: ConnectCall) => Promise<Duplex>;

/** An HTTP proxy that listens nowhere. Its connections come from the sandbox, and are handed to it. */
export function createProxyServer(connect: Connect): Server {
  return createServer({ requestTimeout: 0 })
    .on("connect", (request: IncomingMessage, client: Duplex, head: Buffer) => {
      client.on("error", () => client.destroy());
      tunnel(connect, request, client, head).catch((error: unknown) => {
        const { status, reason } = describe(error);
        client.end(`HTTP/1.1 ${status} ${reason}\r\nConnection: close\r\n\r\n${reason}\n`).resume();
      });
    })
    .on("request", (request: IncomingMessage, response: ServerResponse) => {
      relay(connect, request, response).catch((error: unknown) => {
        const { status, reason } = describe(error);
        if (response.headersSent) response.destroy();
        else response.writeHead(status, reason, { connection: "close" }).end(`${reason}\n`);
      });
    });
}

async function tunnel(connect: Connect, request: IncomingMessage, client: Duplex, head: Buffer): Promise<void> {
  const upstream = await connect(destinationOf(parseTarget(`http://${request.url}`)));
  if (client.destroyed) return void upstream.destroy();
  client.write("HTTP/1.1 200 Connection established\r\n\r\n");
  upstream.write(head);
  splice(client, upstream);
}

async function relay(connect: Connect, request: IncomingMessage, response: ServerResponse): Promise<void> {
  const url = parseTarget(request.url ?? "");
  if (url.protocol !== "http:" || /websocket/i.test(request.headers.upgrade ?? "")) {
    throw new GuesthouseError("invalid_argument", "Use CONNECT for HTTPS, WebSocket or anything but plain HTTP.");
  }
  const socket = await connect(destinationOf(url));
  try {
    if (response.destroyed) return;
    // The Host header is ours, so that a listed server cannot be asked for another site that it also serves.
    const headers = { ...endToEnd(request), host: url.host };
    const path = url.pathname + url.search;
    const upstream = requestUpstream({ createConnection: () => socket, method: request.method, path, headers });
    response.on("close", () => upstream.destroy());
    const [answer] = (await once(
      request.pipe(upstream).on("error", () => socket.destroy()),
      "response",
    )) as [IncomingMessage];
    await pipeline(answer, response.writeHead(answer.statusCode ?? 502, answer.statusMessage, endToEnd(answer)));
  } finally {
    socket.destroy();
  }
}

function endToEnd({ headers }: IncomingMessage): IncomingMessage["headers"] {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !HOP_HEADERS.has(name)));
}

function parseTarget(target: string): URL {
  if (URL.canParse(target)) return new URL(target);
  throw new GuesthouseError("invalid_argument", "This is a proxy. Ask it for a whole URL, or CONNECT to HOST:PORT.");
}

function destinationOf({ hostname, port }: URL): ConnectCall {
  return { host: hostname.replace(/^\[|\]$/g, ""), port: Number(port || 80) };
}

/** Most clients show only the status line, so the whole reason goes there. */
function describe(error: unknown): { status: number; reason: string } {
  const reason = `Guesthouse: ${messageOf(error)}`.replace(/[^ -~]/g, " ").slice(0, 500);
  if (hasCode(error, "invalid_argument")) return { status: 400, reason };
  return { status: hasCode(error, "denied") ? 403 : 502, reason };
}
