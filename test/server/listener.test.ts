import { once } from "node:events";
import { request } from "node:http";
import { text } from "node:stream/consumers";
import { describe, expect, onTestFinished, test } from "vitest";
import { WebSocket, WebSocketServer } from "ws";
import { listen } from "../../src/server/listener.ts";

const token = "a/token+with=signs-0123456789";
const authorization = `Bearer ${token}`;

async function start(options = {}, handlers = {}) {
  const sockets = new WebSocketServer({ noServer: true });
  const errors: unknown[] = [];
  const listener = await listen(
    { token, ...options },
    {
      request: (_, response) => void response.end("inside"),
      upgrade: (incoming, socket, head) => sockets.handleUpgrade(incoming, socket, head, (client) => client.resume()),
      onError: (error) => errors.push(error),
      ...handlers,
    },
  );
  onTestFinished(listener.close);
  const send = async (headers, method = "GET") => {
    const [response] = await once(request(`http://${listener.address}`, { method, headers }).end(), "response");
    return { status: response.statusCode, headers: response.headers, body: await text(response) };
  };
  const connect = async (headers, protocols: string[] = []) => {
    const socket = new WebSocket(`ws://${listener.address}`, protocols, { headers });
    await once(socket, "open");
    return socket;
  };
  return { listener, send, connect, errors };
}

test("listens on loopback unless told otherwise", async () => {
  const { listener } = await start();
  expect(listener).toMatchObject({ address: `127.0.0.1:${listener.port}`, isLoopback: true });
});

describe.each([
  ["no token", {}, 401],
  ["a wrong token", { authorization: `${authorization}x` }, 401],
  ["another scheme", { authorization: `Basic ${token}` }, 401],
  ["a foreign Host", { authorization, host: "rebound.test" }, 403],
  ["a Host that only starts as loopback", { authorization, host: "localhost.rebound.test" }, 403],
  ["a Host with a user in it", { authorization, host: "rebound.test@localhost" }, 403],
  ["a foreign Origin", { authorization, origin: "https://page.test" }, 403],
  ["a page on another local port", { authorization, origin: "http://localhost:1" }, 403],
  ["an opaque Origin", { authorization, origin: "null" }, 403],
])("%s", (_, headers, status) => {
  test("is refused in a request and in an upgrade", async () => {
    const { send, connect } = await start({ allowedOrigins: ["app://editor"] });
    expect(await send(headers)).toMatchObject({ status });
    await expect(connect(headers)).rejects.toThrow(String(status));
  });
});

test.each([
  {},
  { host: "LOCALHOST:9" },
  { host: "[::1]:9" },
  { host: "box.test:8443" },
  { origin: "https://app.test" },
  { origin: "app://editor" },
])("the token lets in %o", async (headers) => {
  const { send, connect } = await start({
    allowedHosts: ["Box.test"],
    allowedOrigins: ["https://App.test:443/", "app://editor"],
  });
  expect(await send({ authorization, ...headers })).toMatchObject({ status: 200, body: "inside" });
  expect((await connect({ authorization, ...headers })).readyState).toBe(WebSocket.OPEN);
});

test("a browser gives its token as a subprotocol, which is never sent back", async () => {
  const { connect } = await start();
  const carrying = (secret: string) => [`bearer.${Buffer.from(secret).toString("base64url")}`, "guesthouse"];
  expect((await connect({}, carrying(token))).protocol).toBe("guesthouse");
  await expect(connect({}, carrying("wrong"))).rejects.toThrow("401");
});

test("only an allowed page gets an answer to its preflight", async () => {
  const { send } = await start({ allowedOrigins: ["https://app.test"] });
  expect(await send({ origin: "https://app.test" }, "OPTIONS")).toMatchObject({
    status: 204,
    headers: { "access-control-allow-origin": "https://app.test" },
    body: "",
  });
  const refused = await send({ origin: "https://page.test" }, "OPTIONS");
  expect(refused.status).toBe(403);
  expect(refused.headers).not.toHaveProperty("access-control-allow-origin");
});

test("a handler that throws costs one request, and the client is not told why", async () => {
  const failure = new Error("private");
  const { send, errors } = await start({}, { request: () => Promise.reject(failure) });
  expect(await send({ authorization })).toMatchObject({ status: 500, body: expect.not.stringContaining("private") });
  expect(errors).toEqual([failure]);
});

test("closing drops open WebSockets", async () => {
  const { listener, connect } = await start();
  const closed = once(await connect({ authorization }), "close");
  await listener.close();
  expect((await closed)[0]).toBe(1006);
});

test.each([
  [{ token: "short" }, "at least 16 characters"],
  [{ allowedOrigins: ["*"] }, "expected an origin"],
  [{ allowedOrigins: ["localhost:3000"] }, "expected an origin"],
  [{ allowedHosts: ["https://box.test"] }, "expected a name"],
])("%o is refused at the start", async (options, message) => {
  await expect(start(options)).rejects.toThrow(message);
});

test("a port that is taken is a clear error", async () => {
  const { listener } = await start();
  await expect(start({ port: listener.port })).rejects.toThrow("the port is taken");
});
