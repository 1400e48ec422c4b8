import { Transform } from "node:stream";
import { describe, expect, test } from "vitest";
import { conformanceSuite } from "../../src/conformance/index.ts";
import { testConformance } from "../support/conformance.ts";
import { describeWith, lab } from "../support/lab.ts";
import { PipedEnvironment } from "../support/piped-backend.ts";

/** Edits the text that starts the resident, which is the first write. A later one may be a list of processes. */
function replacing(text: string, replacement: string) {
  return () => {
    let writes = 0;
    const edit = (chunk) => (writes++ === 0 ? String(chunk).replace(text, replacement) : chunk);
    return new Transform({ transform: (chunk, _, done) => done(null, edit(chunk)) });
  };
}

/** Runs one more line of Python before the resident starts. */
const startingWith = (line: string) => replacing("\nimport sys\n", `\nimport sys; ${line}\n`);

const { "shell state": state, processes } = conformanceSuite;

// The oldest Python runs the whole suite in test/backends/ssh/conformance.test.ts.
describeWith("newestPython", "on the newest Python, with its warnings made errors", () => {
  // But for one: Python warns of any fork beside threads, and the resident's children take none of their locks.
  const filter = replacing("-W ignore -c", "-W error -W 'ignore:This process:DeprecationWarning' -c");
  const newest = (options = {}) => new PipedEnvironment({ python: lab.newestPython, ...options }, { filter });
  testConformance(newest);

  test("the resident runs under those settings", async () => {
    await using env = newest();
    const { stdout } = await env.execute("tr '\\0' ' ' < /proc/$PPID/cmdline");
    expect(stdout).toMatch(/newest-python\/bin\/python3 .* -W error /);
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
