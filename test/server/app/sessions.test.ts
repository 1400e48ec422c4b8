import { readdirSync, readFileSync } from "node:fs";
import { setImmediate } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { DockerEnvironment } from "../../../backends/docker/index.ts";
import { EventLog } from "../../../src/server/app/event-log.ts";
import { describeWith, lab } from "../../support/lab.ts";
import { isRunning } from "../../support/processes.ts";
import { overStdio, until } from "./support.ts";

async function nextServer(options: object) {
  const server = await overStdio(options);
  await server.wire.ask("initialize", { protocolVersion: 1 });
  return server;
}

test("a later server resumes a session with its folder and its numbers, having stored no secret", async () => {
  const environment = { env: { API_KEY: "configured-secret" } };
  const first = await overStdio({ environment });
  const sessionId = await first.wire.start({ label: "mine" });
  await first.wire.run(sessionId, "mkdir sub && cd sub && export MINE=exported-secret && echo $API_KEY");

  const { wire } = await nextServer({ folder: first.folder, environment });
  expect((await wire.ask("session.list")).sessions).toMatchObject([{ sessionId, label: "mine", state: "elsewhere" }]);
  for (const method of ["session.resume", "session.close"]) {
    await expect(wire.ask(method, { sessionId })).rejects.toMatchObject({ data: { code: "in_use", retryable: true } });
  }
  await first.stop();
  const { seq: after, ...last } = await first.wire.event("session.closed");
  expect(last.reason).toBe("shutdown");
  const stored = readdirSync(`${first.folder}/state`).filter((name) => name.startsWith("sessions.db"));
  const bytes = stored.map((name) => readFileSync(`${first.folder}/state/${name}`, "latin1")).join("");
  expect(bytes).toContain("mine");
  expect(bytes).not.toMatch(/-secret/);

  await expect(wire.run(sessionId, "true")).rejects.toMatchObject({
    message: expect.stringContaining("session.resume"),
  });
  await wire.ask("session.resume", { sessionId, after });
  expect(wire.events()).toMatchObject([{ type: "session.ready", seq: after + 1, files: "kept", shell: "new" }]);
  const { data } = await wire.run(sessionId, 'echo "$PWD $API_KEY [$MINE]"');
  expect(data.output).toBe(`${first.cwd}/sub configured-secret []\n`);
  await expect(wire.ask("session.resume", { sessionId, after: 999 })).rejects.toMatchObject({ code: -32602 });

  await wire.ask("session.close", { sessionId });
  await expect(wire.ask("session.resume", { sessionId })).rejects.toMatchObject({ data: { code: "not_found" } });
});

test("a fork on local shares the files, and has a copy of the shell state", async () => {
  const { wire } = await overStdio();
  const parent = await wire.start();
  await wire.run(parent, "mkdir a && cd a && export WHO=parent");
  const { sessionId, files } = await wire.ask("session.fork", { sessionId: parent });
  expect([files, (await wire.run(sessionId, "echo $WHO >who; export WHO=fork; cd /")).ok]).toEqual(["shared", true]);
  expect((await wire.run(parent, "cat who; echo $WHO")).data.output).toBe("parent\nparent\n");
  expect((await wire.ask("session.list")).sessions).toContainEqual(
    expect.objectContaining({ sessionId, forkedFrom: parent, state: "open" }),
  );
});

test("a sandbox with files of its own and no snapshots refuses a fork, and its resume says that they are lost", async () => {
  const { wire } = await overStdio({ environment: { backend: "command", argv: ["env"] } });
  const sessionId = await wire.start();
  expect((await wire.event("session.ready")).fork).toBeNull();
  await expect(wire.ask("session.fork", { sessionId })).rejects.toMatchObject({ data: { code: "unsupported" } });
  const pid = Number((await wire.run(sessionId, "sleep 600 & echo $!")).data.output);
  await wire.ask("session.suspend", { sessionId });
  await until(() => !isRunning(pid));
  expect((await wire.ask("session.resume", { sessionId })).files).toBe("lost");
});

test("sessions at once keep their own events whole and in order", async () => {
  const { wire } = await nextServer({});
  const ready = await Promise.all(Array.from({ length: 6 }, () => wire.ask("session.start")));
  await Promise.all(
    ready.map(({ sessionId }) => wire.run(sessionId, `for n in $(seq 500); do echo ${sessionId} $n; done`)),
  );
  for (const { sessionId } of ready) {
    const events = wire.events().filter((event) => event.sessionId === sessionId);
    expect(events.map(({ seq }) => seq)).toEqual(events.map((_, at) => at + 1));
    const text = events.flatMap(({ type, text }) => (type === "tool.output" ? text : [])).join("");
    expect(text).toBe(Array.from({ length: 500 }, (_, at) => `${sessionId} ${at + 1}\n`).join(""));
  }
});

test("a shutdown ends the sessions that are starting or waiting to, and keeps none of them", async () => {
  const { wire, sessions } = await nextServer({});
  const starts = Promise.allSettled(Array.from({ length: 12 }, () => wire.ask("session.start")));
  await setImmediate();
  await sessions.shutDown();
  const codes = (await starts).map(({ reason }) => reason?.data.code);
  expect(codes).toEqual([...Array(8).fill("cancelled"), ...Array(4).fill("closed")]);
  expect(sessions.list(100, 0)).toEqual([]);
});

test("a flood of output leaves a gap in the log, and pushes out no other event", () => {
  const reserved = [];
  const log = new EventLog("s", { seq: 10, setSeq: (seq) => reserved.push(seq) }, expect.unreachable);
  log.append({ type: "session.warning", message: "kept" });
  for (let n = 0; n < 15_000; n++)
    log.append({ type: "tool.output", callId: "c", stream: "stdout", text: "x".repeat(900) });
  const [before, kept, gap, ...rest] = log.since(4).map((text) => JSON.parse(text).params);
  expect([before, kept, gap]).toMatchObject([{ from: 5, to: 10 }, { seq: 11 }, { type: "session.gap", from: 12 }]);
  expect(rest.map(({ seq }) => seq)).toEqual(Array.from({ length: log.seq - gap.to }, (_, at) => gap.to + 1 + at));
  expect(rest.length).toBeLessThan(2500);
  expect(reserved.at(-1)).toBeGreaterThanOrEqual(log.seq);
});

describeWith("docker", "on Docker", () => {
  const docker = { backend: "docker", image: lab.pythonImage, cwd: undefined };
  const { backend, options } = new DockerEnvironment({ image: lab.pythonImage });

  test("a fork has its own copy of the files, and its snapshot goes when it closes", async () => {
    const { wire, sessions } = await overStdio({ environment: docker });
    const parent = await wire.start();
    await wire.run(parent, "echo first >file; export WHO=parent");
    const { sessionId, files } = await wire.ask("session.fork", { sessionId: parent });
    expect(files).toBe("copied");
    expect((await wire.run(sessionId, "echo $WHO >>file; cat file")).data.output).toBe("first\nparent\n");
    expect((await wire.run(parent, "cat file")).data.output).toBe("first\n");

    const { snapshot } = sessions.setup.store.list(2, 0).find(({ id }) => id === sessionId).descriptor;
    const isListed = async () => (await backend.listSnapshots(options)).some(({ id }) => id === snapshot.id);
    expect(await isListed()).toBe(true);
    await wire.ask("session.close", { sessionId });
    expect(await isListed()).toBe(false);
  });

  test("a persistent session has its files again in a later server", async () => {
    const environment = { ...docker, persistent: true };
    const first = await overStdio({ environment });
    const sessionId = await first.wire.start();
    const { taskId } = await first.wire.event("session.ready");
    onTestFinished(async () => (await backend.list(options)).find((one) => one.taskId === taskId)?.remove());
    expect(taskId).toBe(`session-${sessionId}`);
    await first.wire.run(sessionId, "mkdir a && cd a && echo kept >file");
    await first.stop();

    const { wire } = await nextServer({ folder: first.folder, environment });
    expect((await wire.ask("session.resume", { sessionId })).files).toBe("kept");
    expect((await wire.run(sessionId, "cat file")).data.output).toBe("kept\n");
  });
});
