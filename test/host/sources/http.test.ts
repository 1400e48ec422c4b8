import { once } from "node:events";
import { createServer } from "node:http";
import { gzipSync } from "node:zlib";
import { expect, onTestFinished, test } from "vitest";
import { openCapabilities } from "../../../src/host/sources/index.ts";

const TOKEN = "s3cr3t/t0ken+value";
const KEY = "k3y value";

async function serve(respond) {
  const seen = [];
  const server = createServer(async (request, response) => {
    const { method, url, headers } = request;
    seen.push({ method, url, headers, body: Buffer.concat(await request.toArray()).toString() });
    respond(request, response);
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  return { seen, origin: `http://127.0.0.1:${server.address().port}` };
}

async function target(respond = (_, response) => response.end(), options = {}) {
  const { seen, origin } = await serve(respond);
  const api = { url: `${origin}/v1/`, headers: { Authorization: `Bearer ${TOKEN}` }, methods: ["GET", "POST"] };
  const { capabilities } = await openCapabilities({ http: { api: { ...api, ...options } } });
  const call = async (method, input) => {
    const capability = capabilities.find(({ name }) => name === `api.${method}`);
    return capability.handler(capability.input.parse(input), { signal: new AbortController().signal });
  };
  return { seen, call, capabilities };
}

test("each method is a capability, and only a write has effects", async () => {
  const { capabilities } = await target();
  expect(capabilities).toMatchObject([
    { name: "api.get", effects: false },
    { name: "api.post", effects: true },
  ]);
});

test("a request carries the credential and the body, and a failing status is a reply", async () => {
  const { call, seen } = await target((_, response) =>
    response.writeHead(404, { "content-type": "application/problem+json" }).end('{"why":"é"}'),
  );
  expect(await call("post", { path: "/a", json: { b: null } })).toMatchObject({ status: 404, body: { why: "é" } });
  await call("post", { form: { a: ["b&c", 1] } });
  expect(seen).toMatchObject([
    {
      url: "/v1/a",
      body: '{"b":null}',
      headers: { authorization: `Bearer ${TOKEN}`, "content-type": "application/json" },
    },
    { url: "/v1/", body: "a=b%26c&a=1" },
  ]);
});

test("a Guest's text stays text in the path and the query, and replaces no fixed parameter", async () => {
  const { call, seen } = await target(undefined, { query: { key: "ours" } });
  await call("get", { path: "a b/é%41\r\n/@x:y\\z", query: { q: "a&key=b#", key: "theirs" } });
  await call("get", { path: ["group/name", "a?b"] });
  expect(seen.map(({ url }) => url)).toEqual([
    "/v1/a%20b/%C3%A9%2541%0D%0A/@x:y%5Cz?q=a%26key%3Db%23&key=ours",
    "/v1/group%2Fname/a%3Fb?key=ours",
  ]);
});

test("a path that could leave the target is refused, as is a header", async () => {
  const { call, seen } = await target();
  const other = await serve((_, response) => response.end());
  const paths = ["..", "a/../../b", "%2e%2E/b", "..\\b", "..;/b", "..%2fb", ["a", ".."], ["../b"], "a?b"];
  for (const path of [...paths, other.origin, other.origin.slice("http:".length)]) {
    await expect(call("get", { path }), String(path)).rejects.toThrow(/expected (no|a path)/);
  }
  await expect(call("get", { headers: { Range: "bytes=0-3" } })).rejects.toThrow("Unrecognized key");
  expect([seen, other.seen]).toEqual([[], []]);
});

test("a redirect is followed only for a read, inside the target, and not for ever", async () => {
  const other = await serve((_, response) => response.end());
  const { call, seen } = await target((request, response) => {
    const { pathname, searchParams } = new URL(request.url, other.origin);
    const location = pathname === "/v1/loop" ? pathname : searchParams.get("to");
    response.writeHead(location ? 307 : 200, location ? { location } : {}).end();
  });
  expect((await call("get", { query: { to: "/v1/next" } })).status).toBe(200);
  expect((await call("post", { query: { to: "/v1/next" } })).status).toBe(307);
  for (const to of [`${other.origin}/v1/`, "/v2", "/v1x", "/v1/../a", "/v1/..%2fa"]) {
    expect(await call("get", { query: { to } })).toMatchObject({ status: 307, headers: { location: to } });
  }
  expect([seen.length, other.seen]).toEqual([8, []]);
  expect((await call("get", { path: "loop" })).status).toBe(307);
});

test.each(["application/json", "text/plain", "image/png"])("an echo of a credential in %s is masked", async (type) => {
  const { call } = await target(
    ({ headers, url }, response) => {
      const echo = JSON.stringify({ headers, url, [TOKEN]: KEY, basic: btoa(TOKEN) }).replaceAll("/", "\\/");
      response.writeHead(200, { "content-type": type, "content-encoding": "gzip", link: url, "set-cookie": "a=b" });
      response.end(gzipSync(Buffer.from(type === "image/png" ? `\xff${echo}` : echo, "latin1")));
    },
    { query: { api_key: KEY, format: "json" } },
  );
  const { headers, body, encoding } = await call("get", {});
  const text = JSON.stringify([headers, encoding === "base64" ? atob(body) : body]);
  expect(text).toContain("api_key=[secret]&format=json");
  expect(text).not.toMatch(/s3cr3t|t0ken|k3y|czNjcjN0|set-cookie/);
});

test("a body past the limit is refused, and a cut write is in doubt", async () => {
  const { call } = await target(
    ({ method }, response) => (method === "GET" ? response.end(Buffer.alloc(2000)) : response.destroy()),
    { maxResponseBytes: "1KB" },
  );
  await expect(call("get", {})).rejects.toMatchObject({ code: "limit_exceeded" });
  await expect(call("post", {})).rejects.toMatchObject({ code: "outcome_unknown" });
});

test.each([
  [{ url: "file:///a" }, "starts with https://"],
  [{ url: "http://me:hunter2@127.0.0.1" }, "Authorization header"],
  [{ headers: { Authorization: "hunter2\nb: c" } }, "one line"],
])("the target %j is refused without repeating its secret", async (options, hint) => {
  const { message } = await target(undefined, options).catch((error) => error);
  expect(message).toContain(hint);
  expect(message).not.toContain("hunter2");
});
