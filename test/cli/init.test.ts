import { readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { Ajv } from "ajv";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { loadConfig } from "../../src/config/load.ts";
import { cli, project } from "../support/cli.ts";

test("the file that init writes works, and matches the schema that it names", async () => {
  const cwd = project({ "here.txt": "found" });
  expect(await cli(["init"], { cwd })).toMatchObject({ code: 0, stderr: "" });
  expect(await cli(["exec", "--", "cat here.txt"], { cwd })).toMatchObject({ code: 0, stdout: "found", stderr: "" });
  const text = readFileSync(join(cwd, "guesthouse.yaml"), "utf8");
  const schema = JSON.parse(readFileSync(resolve(cwd, /\$schema=(.+)/.exec(text)?.[1] ?? ""), "utf8"));
  expect(new Ajv({ strict: false, logger: false }).validate(schema, parse(text))).toBe(true);
});

test("init replaces a file only with --force", async () => {
  const cwd = project({ "guesthouse.yaml": "# mine\n" });
  expect(await cli(["init"], { cwd })).toMatchObject({ code: 125, stderr: expect.stringContaining("--force") });
  expect(readFileSync(join(cwd, "guesthouse.yaml"), "utf8")).toBe("# mine\n");
  await cli(["init", "--force", "--env", "docker"], { cwd });
  expect((await loadConfig({ cwd })).environment).toMatchObject({ backend: "docker", sync: [{ host: cwd }] });
});

test("init takes the backend as an argument, in any letter case, and names the nearest to a slip", async () => {
  const cwd = project();
  expect((await cli(["init", "dokcer"], { cwd })).stderr).toContain("Did you mean docker?");
  await cli(["init", "Docker"], { cwd });
  expect((await loadConfig({ cwd })).environment.backend).toBe("docker");
});

test("wrong usage points to the command's own help", async () => {
  expect(await cli(["init", "--backend", "docker"], { cwd: project() })).toMatchObject({
    code: 125,
    stderr: "guesthouse: unknown option '--backend'\nSee: guesthouse init --help\n",
  });
});
