import { once } from "node:events";
import { readdirSync, realpathSync } from "node:fs";
import { connect, createServer } from "node:net";
import { dirname } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import WebSocket from "ws";
import { until } from "../../src/conformance/case.ts";
import { BubblewrapEnvironment } from "../../src/index.ts";
import { describeWith } from "../support/lab.ts";
import { PipedEnvironment } from "../support/piped-backend.ts";
import { isRunning, temporaryFolder } from "../support/processes.ts";

test("a lone program gets a signal itself, and its own exit code counts", async () => {
  await using env = new PipedEnvironment();
  const program = `process.on("SIGTERM", () => setTimeout(() => process.exit(9), 100)); console.log("up"); setInterval(() => {}, 1e3)`;
  const server = await env.spawn('"$NODE" -e "$PROGRAM"', { env: { NODE: process.execPath, PROGRAM: program } });
  await server.waitForOutput("up");
  server.kill("term");
  expect(await server.wait()).toEqual({ returncode: 9, status: "exited" });
  expect(() => server.kill("SIGNOPE")).toThrow(/name of a signal/);
  expect(() => server.resize({ rows: 1, cols: 1 })).toThrow(/pty: true/);
});

test("a server that nobody watches is not stalled by its own log", async () => {
  const cwd = await temporaryFolder();
  await using env = new PipedEnvironment({ cwd });
  const server = await env.spawn("yes | head -c 20000000; echo last; touch done");
  await until("the log is written", async () => (await env.files.list()).length > 0);
  await server.wait();
  const kept = await text(server.stdout);
  expect([kept.length <= 2 ** 20, kept.slice(-7)]).toEqual([true, "y\nlast\n"]);
});

test("a poll never cuts a character in two", async () => {
  await using env = new PipedEnvironment();
  const process = await env.spawn("printf 'a🙂€'");
  await process.wait();
  expect(process.read({ maxBytes: 4 })).toMatchObject({ output: "a", offset: 1 });
  expect(process.read({ offset: 1, maxBytes: 6 })).toMatchObject({ output: "🙂", offset: 5 });
});

test("a command longer than an argument can be spawned, and a missing folder gives 126", async () => {
  await using env = new PipedEnvironment();
  expect(await text((await env.spawn(`printf %s ${"x".repeat(300_000)}`)).stdout)).toHaveLength(300_000);
  expect((await (await env.spawn("true", { cwd: "/no/such" })).wait()).returncode).toBe(126);
});

test("cleanup cancels live processes, and closes forwarded ports", async () => {
  const env = new PipedEnvironment();
  const process = await env.spawn("echo $$; exec sleep 300");
  const pid = Number(await process.waitForOutput(/\d/));
  const { host, port } = await env.forward(9);
  await env.cleanup();
  expect([await process.wait(), isRunning(pid)]).toEqual([{ returncode: 130, status: "cancelled" }, false]);
  await expect(once(connect(port, host), "connect")).rejects.toMatchObject({ code: "ECONNREFUSED" });
});

test("a spawn that is cancelled beforehand runs nothing", async () => {
  await using env = new PipedEnvironment();
  await env.start();
  await expect(env.spawn("true", { signal: AbortSignal.abort() })).rejects.toMatchObject({ code: "cancelled" });
  expect(env.processes.list()).toEqual([]);
});

test("snapshots take turns, and one that pauses the sandbox for long loses no process", async () => {
  const folder = await temporaryFolder();
  await using env = Object.assign(new PipedEnvironment({ linkTimeoutMs: 2000 }), { workFolder: folder });
  const server = await env.spawn("cat");
  const pauses = [2800, 0];
  (await env.session()).sandbox.snapshot = async () => {
    const { toHost } = env.link;
    toHost.pause();
    await sleep(pauses.shift());
    toHost.resume();
    return readdirSync(folder).join();
  };
  const snapshots = await Promise.all([env.snapshot(), env.snapshot()]);
  expect(snapshots.map(({ id }) => id)).toEqual([".guesthouse-shell-state", ".guesthouse-shell-state"]);
  expect(server.status).toBe("running");
});

test("a broken link loses a live process, and says so", async () => {
  await using env = new PipedEnvironment();
  const process = await env.spawn("echo up; sleep 300");
  await process.waitForOutput("up");
  await env.link.cut();
  await expect(process.wait()).rejects.toMatchObject({ code: "outcome_unknown" });
  expect(process.status).toBe("lost");
});

test("a live process keeps the idle limit away", async () => {
  await using env = new PipedEnvironment({ idleTimeoutMs: 50 });
  expect(await (await env.spawn("sleep 0.5")).wait()).toEqual({ returncode: 0, status: "exited" });
  await until("the sandbox rests", () => env.destroyed === 1);
});

test("each direction of a forwarded connection ends by itself, and a port in use is named", async () => {
  const server = createServer({ allowHalfOpen: true }, (socket) => {
    let size = 0;
    socket.on("data", (chunk) => (size += chunk.length)).on("end", () => socket.end(`got ${size}`));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  await using env = new PipedEnvironment();
  const { host, port } = await env.forward(server.address().port);
  expect(await text(connect(port, host).end(Buffer.alloc(5_000_000)))).toBe("got 5000000");
  await expect(env.forward(80, { hostPort: port })).rejects.toThrow(/another hostPort/);
  server.close();
});

test("a client that writes to a server which has closed gets the answer, and is then cut off", async () => {
  const server = createServer((socket) => socket.end("bye", () => socket.destroy()));
  await once(server.listen(0, "127.0.0.1"), "listening");
  await using env = new PipedEnvironment();
  const { host, port } = await env.forward(server.address().port);
  let answer = "";
  const client = connect({ host, port, allowHalfOpen: true }).on("data", (chunk) => (answer += chunk));
  client.on("error", () => undefined);
  await until("the client is cut off", () => !client.write("more") && client.destroyed);
  expect(answer).toBe("bye");
  server.close();
});

test("a forward that meets a cleanup leaves no listener", async () => {
  const env = new PipedEnvironment();
  await env.start();
  const [forwarded] = await Promise.allSettled([env.forward(9), env.cleanup()]);
  expect(forwarded).toMatchObject({ reason: { code: "closed" } });
});

test("a flood that outlasts TERM does not pile up behind a reader who has stopped", async () => {
  await using env = new PipedEnvironment();
  const flood = await env.spawn("trap '' TERM; echo up; head -c 60000000 /dev/zero");
  const { stdout } = flood;
  await flood.waitForOutput("up");
  flood.kill();
  await flood.wait();
  expect(stdout.readableLength).toBeLessThan(20 * 2 ** 20);
});

describeWith("programs", "in a sandbox with no network", () => {
  test("WebSocket works through a forwarded port", async () => {
    const ws = realpathSync("node_modules/ws");
    await using env = new BubblewrapEnvironment({
      readable: [ws, dirname(dirname(process.execPath))],
      autoSourceBashrc: false,
    });
    const program = `new (require("${ws}").Server)({ host: "127.0.0.1", port: 8000 })
      .on("connection", (socket) => socket.on("message", (data) => socket.send("echo " + data)))`;
    await env.spawn('"$NODE" -e "$PROGRAM"', { env: { NODE: process.execPath, PROGRAM: program } });
    await env.waitForPort(8000);
    const client = new WebSocket((await env.forward(8000)).url);
    await once(client, "open");
    client.send("hi");
    expect(String((await once(client, "message"))[0])).toBe("echo hi");
    client.close();
  });
});
