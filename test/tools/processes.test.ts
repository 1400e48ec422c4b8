import { expect, onTestFinished, test } from "vitest";
import { Toolbox } from "../../src/index.ts";
import { isRunning } from "../support/processes.ts";
import { callers, openToolbox } from "./toolbox.ts";

test("a process is started, fed, read and stopped", async () => {
  const { call, refusal } = await openToolbox();
  const command = 'echo "$$ ready"; while read -r line; do echo "got $line"; done';
  const { id, output, status } = await call("start_process", { command, waitFor: "ready" });
  expect(status).toBe("running");
  expect((await call("write_process", { id, input: "a\n", waitFor: "got a" })).output).toBe("got a\n");
  expect(await call("read_process", { id, waitMs: 0 })).toMatchObject({ output: "", status: "running", notice: null });
  expect((await call("read_process", { id, waitFor: "got a", waitMs: 20 })).notice).toMatch(
    /did not appear.*timed out/,
  );
  expect((await call("stop_process", { id })).status).not.toBe("running");
  expect(isRunning(Number.parseInt(output, 10))).toBe(false);
  expect((await refusal("write_process", { id, input: "b\n" })).code).toBe("process_ended");
});

test("a terminal takes Ctrl-C, and closing the input ends a filter", async () => {
  const { call } = await openToolbox();
  const { id } = await call("start_process", {
    command: "[ -t 0 ] && echo tty; exec sleep 600",
    pty: true,
    waitFor: "tty",
  });
  expect((await call("write_process", { id, input: "\x03", waitMs: 60_000 })).returncode).toBe(130);
  const sort = await call("start_process", { command: "sort", waitMs: 0 });
  const sorted = await call("write_process", { id: sort.id, input: "b\na\n", end: true, waitMs: 60_000 });
  expect(sorted).toMatchObject({ output: "a\nb\n", status: "exited", returncode: 0 });
});

test("long output comes in pages, and what is no longer kept is counted", async () => {
  const { call } = await openToolbox({}, { maxResultBytes: "512KB" });
  const first = await call("start_process", { command: "head -c 3145728 /dev/zero | tr '\\0' x", waitMs: 60_000 });
  expect(first).toMatchObject({ status: "exited", truncated: true, missedBytes: 2 * 1024 * 1024 });
  expect(first.notice).toMatch(/earlier output was cut.*Call read_process for the rest/);
  const second = await call("read_process", { id: first.id });
  expect({ length: second.output.length, notice: second.notice }).toEqual({ length: 512 * 1024, notice: null });
});

test("the processes of the user and of another session are unknown ids", async () => {
  const { env, call } = await openToolbox();
  const ids = [
    (await env.spawn("sleep 600")).id,
    (await call("start_process", { command: "cat", waitMs: 0 })).id,
    "p9",
  ];
  const { refusal } = callers(new Toolbox(env));
  for (const name of ["read_process", "write_process", "stop_process"]) {
    for (const id of ids) expect((await refusal(name, { id })).message).toMatch(/There is no process.*Yours are: none/);
  }
  expect(env.processes.list().map(({ status }) => status)).toEqual(["running", "running"]);
});

test("a start that is cancelled leaves no process, since nobody learns its id", async () => {
  const { env, refusal } = await openToolbox();
  const stop = new AbortController();
  const refused = refusal("start_process", { command: "sleep 600", waitMs: 60_000 }, { signal: stop.signal });
  await expect.poll(() => env.processes.list()).toHaveLength(1);
  stop.abort();
  expect((await refused).code).toBe("cancelled");
  await expect.poll(() => env.processes.list()[0].status, { timeout: 30_000 }).not.toBe("running");
});

test("a process that was lost with its link is said to be, and its output can still be read", async () => {
  const { env, call } = await openToolbox();
  const { id } = await call("start_process", { command: "read -r _; echo $$; exec sleep 600", waitMs: 0 });
  const [live] = env.processes.list();
  await live.write("\n");
  const pid = Number(await live.waitForOutput(/^\d+$/));
  onTestFinished(() => void (isRunning(pid) && process.kill(pid)));
  process.kill(Number((await env.execute("ps -o ppid= -p $PPID")).stdout), "SIGKILL");
  expect(await call("read_process", { id, waitMs: 60_000 })).toMatchObject({
    status: "lost",
    output: `${pid}\n`,
    notice: expect.stringContaining("link"),
  });
});
