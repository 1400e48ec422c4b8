import { appendFileSync, existsSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, expect, test, vi } from "vitest";
import { loadConfig } from "../../src/config/load.ts";
import { project } from "../support/cli.ts";
import { mistakeIn, read } from "./read.ts";

const STARTS_A_PROGRAM = "terminal:\n  python: ./python\n";

beforeEach(() => {
  vi.stubEnv("XDG_STATE_HOME", project());
  return () => vi.unstubAllEnvs();
});

test.each([
  "python: ./python",
  "shell_init_files: [init.sh]",
  "variables: { BASH_ENV: init.sh }",
  "ssh_config: my-config\n  env: ssh\n  ssh_host: box",
  "kubernetes_kubeconfig: my-config\n  env: kubernetes",
  "command_argv: [env]\n  env: command",
])("a found file needs trust for %j", async (lines) => {
  expect(await mistakeIn(`terminal:\n  ${lines}\n`)).toMatch(/^guesthouse.yaml:2: .* "guesthouse trust"/);
});

test("a file needs no trust if it is named, or if the program is not on this machine", async () => {
  expect((await read(STARTS_A_PROGRAM, { path: "guesthouse.yaml" })).environment).toHaveProperty("python");
  expect((await read(STARTS_A_PROGRAM, { env: "docker" })).environment).toHaveProperty("python");
});

test("trust is asked for once, and again after an edit", async () => {
  const cwd = project({ "guesthouse.yaml": STARTS_A_PROGRAM });
  const confirmTrust = vi.fn(async () => true);
  await expect(loadConfig({ cwd, confirmTrust: async () => false })).rejects.toThrow("not trusted");
  await loadConfig({ cwd, confirmTrust });
  await loadConfig({ cwd, confirmTrust });
  const path = join(cwd, "guesthouse.yaml");
  expect(confirmTrust.mock.calls).toEqual([[{ path, places: [`${path}:2: terminal.python`] }]]);
  expect(await mistakeIn(STARTS_A_PROGRAM)).toContain("not trusted");
  appendFileSync(path, "  timeout: 5\n");
  await expect(loadConfig({ cwd })).rejects.toThrow("not trusted");
});

test("a backend package is not imported before the file is trusted", async () => {
  const cwd = project({
    "guesthouse.yaml": "terminal:\n  env: guesthouse-mine\n",
    "node_modules/guesthouse-mine/package.json": '{ "main": "index.cjs" }',
    "node_modules/guesthouse-mine/index.cjs": 'require("node:fs").writeFileSync(__dirname + "/imported", "");',
  });
  const imported = () => existsSync(join(cwd, "node_modules/guesthouse-mine/imported"));
  await expect(loadConfig({ cwd })).rejects.toThrow("not trusted");
  expect(imported()).toBe(false);
  await expect(loadConfig({ cwd, confirmTrust: async () => true })).rejects.toThrow("is no backend");
  expect(imported()).toBe(true);
});
