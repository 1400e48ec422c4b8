import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { type Kind, Refusal, type Traffic } from "./traffic.ts";

type ParamsOf<Route extends string> = string extends Route
  ? string
  : Route extends `${string}:${infer Rest}`
    ? Rest extends `${infer Name}/${infer Tail}`
      ? Name | ParamsOf<Tail>
      : Rest
    : never;

export interface Exchange<Params = Record<string, string>> {
  /** The parts of the path that the route writes as `:name`. */
  params: Params;
  query: URLSearchParams;
  body: Buffer;
  json<Body>(): Body;
  request: IncomingMessage;
  response: ServerResponse;
}

/** Returns JSON, or nothing for a 204, or a function that writes the response itself, as a stream does. */
type Handler<Params = Record<string, string>> = (exchange: Exchange<Params>) => unknown;

/** A loopback HTTP server whose requests go through `Traffic`. */
export class HttpApi {
  readonly server = createServer((request, response) => this.#answer(request, response));
  url = "";
  /** Runs ahead of every route, and may throw a `Refusal`. */
  authorize?: (request: IncomingMessage) => void;
  readonly #routes: { pattern: RegExp; kind: Kind; handler: Handler }[] = [];
  readonly #traffic: Traffic;
  readonly #errorBody: (refusal: Refusal, request: IncomingMessage) => unknown;

  constructor(traffic: Traffic, errorBody: (refusal: Refusal, request: IncomingMessage) => unknown) {
    this.#traffic = traffic;
    this.#errorBody = errorBody;
    // A client that reuses a connection just as the server closes it would make tests unsteady.
    this.server.keepAliveTimeout = 0;
  }

  /** `route` is like `POST /sandboxes/:id/pause`. */
  on<Route extends string>(route: Route, kind: Kind, handler: Handler<Record<ParamsOf<Route>, string>>) {
    this.#routes.push({ pattern: new RegExp(`^${route.replace(/:(\w+)/g, "(?<$1>[^/]+)")}$`), kind, handler });
  }

  async listen() {
    await once(this.server.listen(0, "127.0.0.1"), "listening");
    this.url = `http://127.0.0.1:${(this.server.address() as AddressInfo).port}`;
  }

  async close() {
    this.server.close().closeAllConnections();
  }

  async #answer(request: IncomingMessage, response: ServerResponse) {
    try {
      const result = await this.#route(request, response);
      if (typeof result === "function") await result(response);
      else if (result === undefined) response.writeHead(204).end();
      else response.setHeader("content-type", "application/json").end(JSON.stringify(result));
    } catch (error) {
      if (response.headersSent || request.errored) return void response.destroy();
      if (!(error instanceof Refusal)) console.error("The stand-in itself failed:", error);
      const refusal = error instanceof Refusal ? error : new Refusal(500, String(error));
      if (refusal.retryAfter !== undefined) response.setHeader("retry-after", refusal.retryAfter);
      response.writeHead(refusal.status, { "content-type": "application/json" });
      response.end(JSON.stringify(this.#errorBody(refusal, request)));
    }
  }

  async #route(request: IncomingMessage, response: ServerResponse) {
    const { pathname, searchParams: query } = new URL(request.url ?? "", this.url);
    const body = await buffer(request);
    for (const { pattern, kind, handler } of this.#routes) {
      const match = pattern.exec(`${request.method} ${pathname}`);
      if (!match) continue;
      const parts = Object.entries(match.groups ?? {}).map(([name, part]) => [name, decodeURIComponent(part)]);
      const json = () => JSON.parse(body.toString() || "{}");
      return this.#traffic.serve(kind, () => {
        this.authorize?.(request);
        return handler({ params: Object.fromEntries(parts), query, body, json, request, response });
      });
    }
    throw new Refusal(404, `The stand-in has no route for ${request.method} ${pathname}`);
  }
}
