import { expect, test } from "vitest";
import { cli, project } from "../support/cli.ts";

test("it prints each case and the latency", async () => {
  const { code, stdout } = await cli(["verify", "--only", "line ends are exact"], { cwd: project() });
  expect(stdout).toMatch(
    /^ok .*line ends are exact\n\nlocal, on the resident driver: 1 passed, 0 failed.*\nLatency: \d/,
  );
  expect(code).toBe(0);
});

test("a backend that breaks a guarantee fails", async () => {
  const terminal = { env: "command", command_argv: ["env", "GUESTHOUSE_CASE_SECRET=leaked"] };
  const cwd = project({ "leaky.yaml": JSON.stringify({ terminal }) });
  const { code, stdout } = await cli(
    ["verify", "--json", "--config", "leaky.yaml", "--only", "other secrets stay home"],
    {
      cwd,
    },
  );
  const cases = [{ status: "failed", reason: expect.stringContaining("leaked") }];
  expect(JSON.parse(stdout)).toMatchObject({ backend: "command", passed: 0, failed: 1, cases });
  expect(code).toBe(1);
});

test("a backend that cannot start, or a filter that fits nothing, is no pass", async () => {
  for (const flags of [
    ["--env", "command"],
    ["--only", "no such case"],
  ]) {
    expect(await cli(["verify", ...flags], { cwd: project() })).toMatchObject({ code: 125, stdout: "" });
  }
});
