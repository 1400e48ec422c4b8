// The examples import the built package by its name, so these tests need `npm test`, which builds it first.
import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect, test } from "vitest";

const EXAMPLES = fileURLToPath(new URL("../examples", import.meta.url));

async function runExample(program: string, args: string[] = [], cwd = EXAMPLES) {
  return (await promisify(execFile)(process.execPath, [program, ...args], { cwd })).stdout;
}

test("the tour shows state, files, a failure and a timeout", async () => {
  const printed = await runExample("tour.js");
  expect(printed).toContain("\nAda is in notes\n[exited, code 0,");
  expect(printed).toContain("today.txt\n2\n[exited, code 0,");
  expect(printed).toContain("\nno such plant\n[exited, code 3,");
  expect(printed).toContain("[timed_out, code 124,");
});
