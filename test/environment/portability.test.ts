import { Transform } from "node:stream";
import { describe, expect, test } from "vitest";
import { conformanceSuite } from "../../src/conformance/index.ts";
import { testConformance } from "../support/conformance.ts";
import { describeWith, lab } from "../support/lab.ts";
import { PipedEnvironment } from "../support/piped-backend.ts";

/** Runs one more line of Python before the resident starts. */
function startingWith(line: string) {
  const edit = (chunk) => chunk.toString("latin1").replace("\nimport sys\n", `\nimport sys; ${line}\n`);
  return () => new Transform({ transform: (chunk, _, done) => done(null, Buffer.from(edit(chunk), "latin1")) });
}

const { "shell state": state, processes, files, output } = conformanceSuite;

describeWith("python38", "on Python 3.8", () => {
  testConformance((options) => new PipedEnvironment({ python: lab.python38, ...options }), {
    state,
    processes,
    files,
    output,
  });
});

describe("with what is Linux-only turned off, as on macOS", () => {
  const filter = startingWith('sys.platform = "darwin"; vars(os).pop("memfd_create", None)');
  testConformance((options) => new PipedEnvironment(options, { filter }), { state, processes });

  test("the shell's files lie on disk, and may be removed by a command", async () => {
    await using env = new PipedEnvironment({}, { filter });
    expect((await env.session()).driver.target.platform).toBe("darwin");
    await env.execute("export KEPT=1");
    expect(
      (await env.execute('case $__gh_state in */guesthouse-*) rm -r "${__gh_state%/*}";; *) exit 1; esac')).returncode,
    ).toBe(0);
    expect((await env.execute("echo $KEPT")).stdout).toBe("1\n");
  });
});

describe("with no bash", () => {
  const filter = startingWith(
    'os.access = lambda path, mode, real=os.access: not path.endswith("/bash") and real(path, mode)',
  );
  testConformance((options) => new PipedEnvironment(options, { filter }), { state, processes });

  test("commands are run by sh", async () => {
    await using env = new PipedEnvironment({}, { filter });
    expect((await env.execute("echo $0")).stdout).toBe("sh\n");
  });
});
