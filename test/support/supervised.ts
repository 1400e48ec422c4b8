import { chmod, readdir, symlink, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { loadBackend } from "../../backends/registry.ts";
import { check, until } from "../../src/conformance/case.ts";
import { createEnvironment } from "../../src/index.ts";
import { startHostProcess } from "./host-process.ts";
import { isRunning, temporaryFolder } from "./processes.ts";

/** A `sandboxDir` of the test's own, that any user may write to, and ways to use and inspect it. */
export async function isolated(base) {
  const sandboxDir = await temporaryFolder();
  await chmod(sandboxDir, 0o777);
  const options = { autoSourceBashrc: false, sandboxDir, ...base };
  const { backend } = await loadBackend(base.backend);
  return {
    options,
    async create(more = {}, context = {}) {
      const env = await createEnvironment({ ...options, ...more }, context);
      onTestFinished(() => env.cleanup());
      return env;
    },
    list: () => backend.list(options),
    leftovers: () => readdir(join(sandboxDir, base.backend)),
  };
}

/** Kills a host that has one background job and one running command, and waits until all that it started is gone. */
export async function killHost(host: ReturnType<typeof startHostProcess>) {
  expect(await host.execute("(trap '' TERM; setsid sleep 300 &) >/dev/null 2>&1")).toMatchObject({ returncode: 0 });
  const idle = host.descendants();
  Promise.allSettled([host.execute("sleep 300")]);
  await until("the command runs", () => host.descendants().some((pid) => !idle.includes(pid)));
  const started = host.descendants();
  host.kill();
  await until("no process is left", () => !started.some(isRunning), 10_000);
}

/** The lifecycle that bubblewrap and Singularity share. */
export function testSupervisedLifecycle(base) {
  for (const driver of ["resident", "one-shot"]) {
    test(`a killed host leaves no process and no file, on the ${driver} driver`, async () => {
      const { options, leftovers } = await isolated({ ...base, driver });
      await killHost(startHostProcess(options));
      expect(await leftovers()).toEqual([]);
    });

    test(`calls share files, processes and the loopback, on the ${driver} driver`, async () => {
      const env = await (await isolated({ ...base, driver })).create();
      const listen = "import socket; s = socket.create_server(('127.0.0.1', 8123)); open('/tmp/up', 'w'); s.accept()";
      await check(env, `python3 -c "${listen}" >/dev/null 2>&1 & export SERVER=$!`);
      await check(env, 'until [ -e /tmp/up ]; do sleep 0.05; done; kill -0 "$SERVER" && : </dev/tcp/127.0.0.1/8123');
    });
  }

  test("a process starts with no signal ignored, and with its arguments as they were given", async () => {
    const { sandbox } = await (await (await isolated(base)).create()).session();
    const script = 'printf %s "$0"\ngrep SigIgn /proc/$$/status\ncat';
    const started = await sandbox.startProcess(["sh", "-c", script, "it's\n$HOME\\ "], AbortSignal.timeout(30_000));
    started.stdin.end("input");
    expect((await started.stdout.toArray()).join("")).toBe("it's\n$HOME\\ SigIgn:\t0000000000000000\ninput");
    started.close();
  });

  test("starting a process does not keep Node from following links to modules, as pnpm's are", async () => {
    const [target, link] = [await temporaryFolder(), join(await temporaryFolder(), "link")];
    await symlink(target, link);
    for (const name of ["first.js", "later.js"]) await writeFile(join(target, name), "");
    const { resolve } = createRequire(import.meta.url);
    resolve(join(target, "first.js"));
    const { sandbox } = await (await (await isolated(base)).create()).session();
    (await sandbox.startProcess(["true"], AbortSignal.timeout(30_000))).close();
    expect(resolve(join(link, "later.js"))).toBe(join(target, "later.js"));
  });

  test("the files outlast a command that kills the resident and the spawner's loop", async () => {
    const env = await (await isolated(base)).create();
    await check(env, "grep -q serve /proc/1/cmdline && echo kept > ~/file");
    const children = "kill -KILL $(cat /proc/1/task/1/children); sleep 300";
    await expect(env.execute(children)).rejects.toMatchObject({ code: "outcome_unknown" });
    await check(env, "cat ~/file", { stdout: "kept\n" });
  });

  test("two environments of one config share nothing, and cleanup removes even read-only folders", async () => {
    const { create, leftovers } = await isolated({ ...base, taskId: "same" });
    const [first, second] = await Promise.all([create(), create()]);
    await check(first, "mkdir -p /tmp/a/b && chmod 0 /tmp/a");
    await check(second, "[ ! -e /tmp/a ]");
    await Promise.all([first.cleanup(), second.cleanup()]);
    expect(await leftovers()).toEqual([]);
  });

  test("a persistent sandbox reopens at once with its files and its folder, and is refused while in use", async () => {
    const { create, list } = await isolated({ ...base, persistent: true, taskId: "../a task" });
    const first = await create();
    await check(first, "mkdir ~/notes && cd ~/notes && echo kept > file");
    await expect(create()).rejects.toMatchObject({ message: expect.stringContaining("is in use"), retryable: true });
    await check(first, "cat file", { stdout: "kept\n" });
    await first.cleanup();
    expect(await list()).toMatchObject([{ taskId: "../a task", state: "stopped" }]);
    await check(await create(), "cat file", { stdout: "kept\n" });
    await check(await create({ taskId: "another" }), "[ ! -e ~/notes ]");
  });

  test("a persistent sandbox keeps its files when its host is killed", async () => {
    const { options, create } = await isolated({ ...base, persistent: true });
    const host = startHostProcess(options);
    await host.execute("echo kept > ~/file");
    host.kill();
    await check(await create(), "cat ~/file", { stdout: "kept\n" });
  });

  test("removing a running sandbox ends it, tells its owner, and spares the others", async () => {
    const { create, list, leftovers } = await isolated(base);
    const [doomed, spared] = await Promise.all([create({ persistent: true, taskId: "doomed" }), create()]);
    const listed = (await list()).find(({ taskId }) => taskId === "doomed");
    expect(listed.state).toBe("running");
    await listed.remove();
    await until("the loss is told", () =>
      doomed.execute("true").then(
        () => false,
        ({ code }) => code === "sandbox_lost",
      ),
    );
    await check(spared, "true");
    expect(await leftovers()).toEqual([spared.id]);
  });
}
