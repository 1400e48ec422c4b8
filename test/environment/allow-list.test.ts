import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { createReadStream, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { tmpdir } from "node:os";
import { dirname } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { AllowList } from "../../src/environment/network/allow-list.ts";
import { BubblewrapEnvironment, LocalEnvironment } from "../../src/index.ts";
import { describeWith } from "../support/lab.ts";

test.each([
  ["example.org", "EXAMPLE.org.", 443, true],
  ["example.org", "www.example.org", 443, false],
  ["*.example.org", "a.b.example.org", 80, true],
  ["*.example.org", "example.org", 80, false],
  ["*.example.org", "badexample.org", 80, false],
  ["example.org:443", "example.org", 22, false],
  ["bücher.example", "xn--bcher-kva.example", 80, true],
  ["192.0.2.0/24", "192.0.2.7", 80, true],
  ["[2001:db8::1]:80", "2001:db8::1", 80, true],
  ["example.org", "192.0.2.7", 80, false],
])("the entry %s and the destination %s:%i match: %s", (entry, host, port, listed) => {
  expect(new AllowList([entry]).lists(host, port)).toBe(listed);
});

test.each([
  "127.0.0.1",
  "0.0.0.0",
  "10.1.2.3",
  "172.16.0.1",
  "192.168.1.1",
  "169.254.0.1",
  "100.64.0.1",
  "::1",
  "::",
  "fe80::1",
  "fd00::1",
  "::ffff:10.0.0.1",
])("a listed name may lead to %s only if that is listed too", (address) => {
  expect(new AllowList(["example.org"]).admits("example.org", address, 80)).toBe(false);
  expect(new AllowList(["example.org", address]).admits("example.org", address, 80)).toBe(true);
});

test.each(["203.0.113.7", "2001:db8::7"])("a listed name may lead to the outside address %s", (address) => {
  expect(new AllowList(["example.org"]).admits("example.org", address, 80)).toBe(true);
});

test.each(["https://example.org", "example.org/path", "*", "a b", "example.org:0", "10.0.0.0/33"])(
  "the entry %j is refused",
  (entry) => {
    expect(() => new BubblewrapEnvironment({ network: [entry] })).toThrow(/network.*no scheme or path/);
  },
);

test("a backend that cannot take the sandbox offline refuses a list", () => {
  expect(() => new LocalEnvironment({ network: ["example.org"] })).toThrow(/cannot enforce "network"/);
});

describeWith("programs", "ordinary tools through the proxy", () => {
  let [site, plain, secure, servers] = ["", "", "", []];
  const sh = (script) => execFileSync("sh", ["-ec", script], { cwd: site, stdio: "pipe" });

  function serve(request, response) {
    const path = `${site}${decodeURIComponent(request.url.split("?")[0])}`;
    if (request.method === "POST") return request.pipe(response.setHeader("asked-host", request.headers.host));
    if (!existsSync(path)) return response.writeHead(404).end();
    createReadStream(path).pipe(response);
  }

  beforeAll(async () => {
    site = mkdtempSync(`${tmpdir()}/guesthouse-site-`);
    sh(`openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=site.test -addext subjectAltName=DNS:site.test
      git init -q source && echo cloned > source/file && git -C source add . && git -C source -c user.name=test -c user.email=test@site.test commit -qm first
      git clone -q --bare source repo.git && git -C repo.git update-server-info
      mkdir package && echo '{"name":"tiny","version":"1.0.0"}' > package/package.json && tar czf tiny.tgz package`);
    mkdirSync(`${site}/tiny-1.0.dist-info`);
    writeFileSync(`${site}/tiny-1.0.dist-info/METADATA`, "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n");
    writeFileSync(`${site}/tiny-1.0.dist-info/WHEEL`, "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n");
    sh(
      "touch tiny-1.0.dist-info/RECORD && /usr/bin/python3 -m zipfile -c tiny-1.0-py3-none-any.whl tiny-1.0.dist-info",
    );
    const tls = { key: readFileSync(`${site}/key`), cert: readFileSync(`${site}/cert`) };
    servers = [http.createServer(serve), https.createServer(tls, serve)];
    await Promise.all(servers.map((server) => once(server.listen(0, "127.0.0.1"), "listening")));
    [plain, secure] = servers.map(
      (server, index) => `${["http", "https"][index]}://site.test:${server.address().port}`,
    );
  });

  afterAll(() => {
    for (const server of servers) server.close();
    rmSync(site, { recursive: true });
  });

  function sandbox(network) {
    const lookedUp = [];
    const resolveHost = async (name) => lookedUp.push(name) && ["127.0.0.1"];
    const options = { network, readable: [site, dirname(dirname(process.execPath))], autoSourceBashrc: false };
    const env = new BubblewrapEnvironment(options, { resolveHost });
    onTestFinished(() => env.cleanup());
    return { env, lookedUp };
  }

  test.each([
    ["curl", () => `curl -fsS --cacert ${site}/cert ${secure}/source/file ${plain}/source/file`, "cloned\ncloned\n"],
    ["git", () => `git -c http.sslCAInfo=${site}/cert clone -q ${secure}/repo.git && cat repo/file`, "cloned\n"],
    [
      "pip",
      () =>
        `/usr/bin/python3 -m pip -q --isolated install --no-index --cert ${site}/cert -t lib ${secure}/tiny-1.0-py3-none-any.whl && ls lib`,
      "tiny-1.0.dist-info\n",
    ],
    [
      "npm",
      () =>
        `npm install -s --no-audit --no-update-notifier --cache c --cafile ${site}/cert --prefix . ${secure}/tiny.tgz && ls node_modules`,
      "tiny\n",
    ],
  ])("%s reaches a listed name", async (_, command, stdout) => {
    const { env } = sandbox(["site.test", "127.0.0.1"]);
    expect(await env.execute(`cd "$(mktemp -d)" && ${command()}`)).toMatchObject({ stdout, returncode: 0 });
  });

  test("a body passes both ways, and the server is asked only for the listed name", async () => {
    const { env } = sandbox(["site.test", "127.0.0.1"]);
    const command = `head -c 5000000 /dev/zero | curl -fsS -D /dev/stderr -H 'Host: other.test' --data-binary @- ${plain}/ | wc -c`;
    expect(await env.execute(command)).toMatchObject({
      stdout: "5000000\n",
      stderr: expect.stringContaining("asked-host: site.test"),
    });
  });

  test("a name that is not listed is refused without a look-up, and an interceptor sees it", async () => {
    const { env, lookedUp } = sandbox(["other.test", "127.0.0.1"]);
    const seen = [];
    env.intercept({
      connect: (call, next) => next(call).catch((error) => seen.push([call.host, error.code]) && Promise.reject(error)),
    });
    const { stderr, notice } = await env.execute(`curl -sS ${secure}/cert`);
    expect([stderr, notice]).toEqual([
      expect.stringContaining("403"),
      expect.stringMatching(/site\.test:\d+ was refused/),
    ]);
    expect([seen, lookedUp]).toEqual([[["site.test", "denied"]], []]);
    expect((await env.execute("true")).notice).toBeNull();
  });

  test("a listed name that leads to loopback is refused", async () => {
    const { env } = sandbox(["site.test"]);
    expect((await env.execute(`curl -sS ${plain}/source/file`)).stdout).toMatch(
      /refused, as it leads to an internal address/,
    );
  });

  test("a request that a proxy cannot serve is told how to ask", async () => {
    const { env } = sandbox(["site.test", "127.0.0.1"]);
    const { stdout } = await env.execute(`curl -s "$http_proxy/path"; curl -s -H 'Upgrade: websocket' ${plain}/cert`);
    expect(stdout).toMatch(/Ask it for a whole URL.*\n.*Use CONNECT for HTTPS, WebSocket/);
  });

  test("a program that ignores the proxy has no network", async () => {
    const { env } = sandbox(["site.test", "127.0.0.1"]);
    const direct = plain.replace("site.test", "127.0.0.1");
    expect((await env.execute(`curl -sS --noproxy '*' ${direct}/cert`)).returncode).toBe(7);
  });
});
