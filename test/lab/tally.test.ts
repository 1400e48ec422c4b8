import { spawnSync } from "node:child_process";
import { writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { expect, test } from "vitest";
import { temporaryFolder } from "../support/processes.ts";
import { DECLARED_GAP } from "../support/tally.ts";

const VITEST = ["node_modules/vitest/vitest.mjs", "run", "--globals", "--reporter", resolve("test/support/tally.ts")];

/** Runs a suite of one passing test, one declared gap and `more`. */
async function runSuite(more: string, FAIL_ON_SKIP: string) {
  const root = await temporaryFolder();
  const suite = `test("passes", () => {}); test("gap", ({ skip }) => skip("${DECLARED_GAP}needs bash")); ${more}`;
  await writeFile(join(root, "a.test.js"), suite);
  const { status, stdout } = spawnSync(process.execPath, [...VITEST, "--root", root], {
    env: { ...process.env, FAIL_ON_SKIP },
    encoding: "utf8",
  });
  return { status, stdout, last: stdout.trimEnd().split("\n").at(-1) };
}

const ABSENT = 'test("absent", ({ skip }) => skip("needs a server"));';

test("an absent server is a skip with its reason", async () => {
  const run = await runSuite(ABSENT, "");
  expect(run).toMatchObject({ status: 0, last: "1 passed, 0 failed, 2 skipped" });
  expect(run.stdout).toContain("Skipped 1, needs a server\n  in a.test.js");
});

test("with FAIL_ON_SKIP, every skip but a declared gap is a failure", async () => {
  const run = await runSuite(`${ABSENT} test.skip("marked", () => {}); test.todo("later");`, "1");
  expect(run).toMatchObject({ status: 1, last: "1 passed, 3 failed, 1 skipped" });
});

test("a hook that throws is counted as a failure", async () => {
  const run = await runSuite('afterAll(() => { throw new Error("left behind"); });', "1");
  expect(run).toMatchObject({ status: 1, last: "1 passed, 1 failed, 1 skipped" });
});
