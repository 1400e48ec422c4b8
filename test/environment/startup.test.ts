import { readFile, writeFile } from "node:fs/promises";
import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { mergePath } from "../../src/environment/shell/startup.ts";
import { createEnvironment } from "../../src/index.ts";
import { temporaryFolder } from "../support/processes.ts";

afterEach(() => void vi.unstubAllEnvs());

async function startWith(files, options = {}) {
  const home = await temporaryFolder();
  for (const [name, text] of Object.entries(files)) await writeFile(`${home}/${name}`, text);
  vi.stubEnv("HOME", home);
  const warnings = [];
  const env = await createEnvironment(
    { backend: "local", cwd: home, ...options },
    { onWarning: (w) => warnings.push(w) },
  );
  onTestFinished(() => env.cleanup());
  return { env, home, warnings };
}

test.each([
  ["reads ~/.bashrc", ". ~/.bashrc"],
  ["does not read ~/.bashrc", "# see .bashrc"],
])("with a profile that %s, each file is read once and its noise reaches no result", async (_, profile) => {
  const { env, home } = await startWith({
    ".profile": `echo profile >> ~/read; export FROM_PROFILE=1\n${profile}\n`,
    ".bashrc": "echo bashrc >> ~/read; echo noise; echo noise >&2; read answer; cd /; greet() { echo hello; }\n",
  });
  await env.execute("true");
  expect(await env.execute("echo $FROM_PROFILE; greet")).toMatchObject({ output: "1\nhello\n", cwd: home });
  expect(await readFile(`${home}/read`, "utf8")).toBe("profile\nbashrc\n");
});

test("a file's options and exit trap do not outlast it, and the env option wins", async () => {
  const { env } = await startWith(
    { ".bashrc": "set -eu; trap 'echo bye' EXIT; export A=rc B=rc\n" },
    { env: { B: "option" } },
  );
  expect((await env.execute("false; echo $A $B$UNSET")).output).toBe("rc option\n");
});

test("a file that replaces the shell is left out, with a warning", async () => {
  const { env, warnings } = await startWith({ ".bashrc": "exec sh\n" });
  expect((await env.execute("echo ok")).output).toBe("ok\n");
  expect(warnings).toEqual([expect.stringContaining("autoSourceBashrc")]);
});

test("shellInitFiles are read with or without the usual ones, and a missing one is named", async () => {
  const files = { ".bashrc": "export A=1\n", "my init": "export B=2\n" };
  const { env, warnings } = await startWith(files, {
    autoSourceBashrc: false,
    shellInitFiles: ["~/my init", "~/absent"],
  });
  expect((await env.execute("echo ${A-no} $B")).output).toBe("no 2\n");
  expect(warnings).toEqual([expect.stringContaining("/absent")]);
});

test("a profile that overwrites PATH does not lose the one that the sandbox came with", async () => {
  vi.stubEnv("PATH", `/opt/venv/bin:${process.env.PATH}`);
  const { env } = await startWith({ ".profile": "PATH=/mine:/usr/bin:/bin:/games\n" });
  expect((await env.execute("echo $PATH")).stdout).toMatch(/^\/mine:\/opt\/venv\/bin:.*:\/games\n$/);
});

test("a system folder that a profile adds does not shadow the image's own", () => {
  expect(mergePath("/opt/venv/bin:/usr/bin", "/usr/sbin:/usr/bin:/bin")).toBe("/opt/venv/bin:/usr/bin:/usr/sbin:/bin");
});

test("a command gets only the short list of the host's variables", async () => {
  vi.stubEnv("AWS_SECRET_ACCESS_KEY", "secret");
  vi.stubEnv("LC_CTYPE", undefined);
  vi.stubEnv("LANG", "C");
  const { env } = await startWith({}, { autoSourceBashrc: false });
  const names = (await env.execute("env | cut -d= -f1")).stdout.trim().split("\n");
  expect(
    names.filter((name) => !/^(PATH|HOME|USER|LOGNAME|SHELL|TERM|TZ|TMPDIR|LANG.*|LC_ALL|PWD|SHLVL|_)$/.test(name)),
  ).toEqual([]);
});
