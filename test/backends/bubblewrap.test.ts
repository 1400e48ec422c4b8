import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { chmod, mkdir, readFile, writeFile } from "node:fs/promises";
import { createServer } from "node:net";
import { join, relative } from "node:path";
import { afterEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { BubblewrapEnvironment } from "../../backends/bubblewrap/index.ts";
import { check } from "../../src/conformance/case.ts";
import { createEnvironment } from "../../src/index.ts";
import { testConformance } from "../support/conformance.ts";
import { startHostProcess } from "../support/host-process.ts";
import { describeWith, lab } from "../support/lab.ts";
import { temporaryFolder } from "../support/processes.ts";
import { isolated, testSupervisedLifecycle } from "../support/supervised.ts";

const base = { backend: "bubblewrap", cwd: "/workspace", autoSourceBashrc: false } as const;

afterEach(() => vi.unstubAllEnvs());

async function temporaryHome() {
  const home = await temporaryFolder();
  vi.stubEnv("HOME", home);
  await writeFile(join(home, "secret"), "private");
  return home;
}

async function listen(address) {
  const server = createServer((socket) => socket.end()).listen(address);
  onTestFinished(() => void server.close());
  await once(server, "listening");
  return server.address();
}

// The lab installs bwrap together with Apptainer.
describeWith("apptainer", "bubblewrap", () => {
  testConformance((options) => createEnvironment({ ...base, ...options }));
  describe("lifecycle", () => testSupervisedLifecycle(base));

  test("the work folder is the host's, and the rest of the home folder is hidden", async () => {
    const home = await temporaryHome();
    const env = await (await isolated(base)).create({ cwd: "~/a project" });
    await check(env, "echo made > file; touch ~/stray; ls ~", { stdout: "a project\nstray\n" });
    expect(await readFile(join(home, "a project/file"), "utf8")).toBe("made\n");
    expect(existsSync(join(home, "stray"))).toBe(false);
  });

  test("a relative work folder starts from this process's", async () => {
    const work = await temporaryFolder();
    const env = await (await isolated(base)).create({ cwd: relative(".", work) });
    await check(env, "pwd", { stdout: `${work}\n` });
  });

  test("the home folder stays hidden when it is the work folder, and cannot be used in place", async () => {
    const home = await temporaryHome();
    const { create, options } = await isolated(base);
    await check(await create({ cwd: home }), "pwd; ls", { stdout: `${home}\n` });
    const start = new BubblewrapEnvironment(options).start({ inPlaceFolders: [{ path: home, writable: true }] });
    await expect(start).rejects.toThrow(/would undo the sandbox/);
  });

  test("the system is read-only, and root has no capability and no password hash", async () => {
    const env = await (await isolated(base)).create();
    await check(env, "for path in / /usr /etc /usr/bin; do [ ! -w $path ] || echo $path; done", { stdout: "" });
    await check(env, "grep CapEff /proc/self/status", { stdout: "CapEff:\t0000000000000000\n" });
    await check(env, "[ ! -s /etc/shadow ] && [ -s /etc/passwd ]");
  });

  test("the host's sockets are not there, and its ports are reached only with network set", async () => {
    const path = join(await temporaryFolder(), "agent.sock");
    await listen({ path });
    const { port } = await listen({ host: "127.0.0.1", port: 0 });
    const { create } = await isolated(base);
    const connect = `: </dev/tcp/127.0.0.1/${port}`;
    await check(await create(), `[ ! -e ${path} ] && [ ! -e /var/run ] && ! { ${connect}; }`);
    await check(await create({ network: true }), `[ ! -e ${path} ] && ${connect}`);
  });

  test("folders are shared for reading or for writing, as they are named", async () => {
    const [a, b, c, d] = await Promise.all([1, 2, 3, 4].map(temporaryFolder));
    const { options, create } = await isolated({ ...base, cwd: undefined, readable: [a], writable: [b] });
    await using env = new BubblewrapEnvironment(options);
    await env.start({
      defaultCwd: c,
      inPlaceFolders: [
        { path: c, writable: false },
        { path: d, writable: true },
      ],
    });
    await check(env, `for path in ${a} ${b} ${c} ${d}; do [ -d $path ] && touch $path/file; done`);
    expect([a, b, c, d].map((folder) => existsSync(join(folder, "file")))).toEqual([false, true, false, true]);
    await expect(create({ readable: [join(a, "absent")] })).rejects.toThrow(/absent does not exist/);
  });

  test("limits that it cannot enforce are refused", () => {
    expect(() => new BubblewrapEnvironment({ memory: "1GB" })).toThrow(/cannot enforce "memory"/);
  });

  test("without bwrap, the verdict says so", async () => {
    const { create } = await isolated(base);
    vi.stubEnv("PATH", await temporaryFolder());
    await expect(create()).rejects.toMatchObject({ code: "unavailable", verdict: { reason: "program_missing" } });
  });

  describeWith("python38", "a Python under the hidden home", () => {
    test("runs the resident, and shows nothing else there", async () => {
      const home = await temporaryHome();
      await mkdir(join(home, ".venvs"));
      execFileSync(lab.python38, ["-m", "venv", "--without-pip", join(home, ".venvs/tools")]);
      vi.stubEnv("PATH", `${home}/.venvs/tools/bin:${process.env.PATH}`);
      const env = await (await isolated(base)).create();
      expect((await env.session()).driver.target.python.version).toMatch(/^3\.8\./);
      await check(env, "python3 -c 'import ssl, sys; print(sys.prefix)'; ls ~", { stdout: `${home}/.venvs/tools\n` });
    });
  });

  describeWith("ssh", "as an ordinary user", () => {
    test("commands run in the work folder, and cleanup leaves nothing", async () => {
      const cwd = await temporaryFolder();
      await chmod(cwd, 0o777);
      const { options, leftovers } = await isolated({ ...base, cwd });
      const host = startHostProcess(options, { user: lab.ssh.user });
      expect(await host.execute("id -un > who; ls -A ~; mkdir -p ~/a/b; chmod 0 ~/a")).toMatchObject({ output: "" });
      await host.cleanup();
      expect(await readFile(join(cwd, "who"), "utf8")).toBe(`${lab.ssh.user}\n`);
      expect(await leftovers()).toEqual([]);
    });
  });
});
