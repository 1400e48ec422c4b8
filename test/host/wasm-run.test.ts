import { mkdir, readdir, readFile, readlink, symlink, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { guestCases } from "../../src/conformance/guest.ts";
import { createEnvironment } from "../../src/index.ts";
import { testConformance } from "../support/conformance.ts";
import { describeWith } from "../support/lab.ts";
import { temporaryFolder } from "../support/processes.ts";
import { endOf, resultOf, useHosts } from "./support.ts";
import { shareImage } from "./wasm-support.ts";

shareImage();
const makeHost = useHosts({ profile: "wasm" });

const FAILURE = `
def failure(action):
    try:
        action()
    except Exception as error:
        return type(error).__name__
`;

testConformance((options) => createEnvironment({ backend: "local", ...options }), {
  "a WebAssembly Guest": guestCases({ profile: "wasm" }),
});

describe("a WebAssembly Guest", () => {
  test("runs ordinary Python, and keeps to its limits on memory, files and output", async () => {
    const host = makeHost({
      preload: ["decimal"],
      limits: { memory: "64MB", maxFileBytes: "1MB", maxOutputBytes: 1000 },
    });
    const code = `import asyncio, os, sqlite3, sys, time\n${FAILURE}
async def later(value):
    await asyncio.sleep(value / 100)
    return value
async def both():
    return await asyncio.gather(later(2), later(1))
assert asyncio.run(both()) == [2, 1]
before = time.monotonic(); time.sleep(0.05)
assert time.monotonic() - before > 0.04
assert "decimal" in sys.modules and sys.stdin.read() == ""
assert sqlite3.connect("a.db").execute("create table t as select 1 a").execute("select a from t").fetchall() == [(1,)]
with open("large", "wb", buffering=0) as file:
    assert failure(lambda: [file.write(bytes(600_000)) for _ in range(3)]) == "OSError"
assert os.path.getsize("large") == 1 << 20
assert failure(lambda: eval("(" * 5000)) and failure(lambda: (f := lambda: f())()) == "RecursionError"
assert failure(lambda: open("/elsewhere", "w")) == "PermissionError"
bytearray(48 << 20)
print("head" + "x" * 3_000_000 + "tail")
kept = []
while True: kept.append(bytearray(1 << 20)); assert len(kept) < 96`;
    const response = await host.run({ code });
    expect(response.error).toMatchObject({ code: "out_of_memory", traceback: expect.stringContaining("while True") });
    expect(response.stdout).toMatch(/^headx.{900,1200}xtail\n$/s);
    expect(response.metrics.stdoutBytes).toBe(3_000_009);
  });

  test("is ended at its timeout, which its start does not count against", async () => {
    const code = "import time\nprint('ran')\ntime.sleep(600)";
    const response = await makeHost({ limits: { timeoutMs: 2000 } }).run({ code });
    expect([endOf(response), response.stdout]).toEqual(["timed_out guest timeout", "ran\n"]);
  });

  test("is ended when it has used up its processor time", async () => {
    const response = await makeHost({ limits: { cpuSeconds: 1 } }).run({ code: "while True: pass" });
    expect(endOf(response)).toBe("timed_out guest cpu_limit");
  });

  test("sees what commands wrote in a remote workspace, and they see what it wrote", async () => {
    const remote = await temporaryFolder();
    const environment = makeHost.environment();
    await environment.execute("printf one > a", { cwd: remote });
    const code = `import shutil, tempfile
with tempfile.NamedTemporaryFile() as file:
    shutil.copy2("a", file.name)
    shutil.copy(file.name, "b")`;
    await resultOf(makeHost({ workspace: { remote, write: true } }), code);
    expect((await environment.execute("cat b", { cwd: remote })).output).toBe("one");
  });

  test("that exits abruptly is reported with its code", async () => {
    const { error, stderr } = await makeHost().run({ code: "import os; os._exit(3)" });
    expect([error.message, stderr]).toEqual(["The Guest exited with code 3 before it gave a result.", ""]);
  });

  test("refuses a preload that it does not have", async () => {
    const response = await makeHost({ preload: ["numpy"] }).run({ code: "" });
    expect(endOf(response)).toBe("not_started admission template_failed");
    expect(response.error.message).toMatch(/'numpy'.*only the standard library/);
  });

  test("is cancelled when its environment is cleaned up, also while it is busy", async () => {
    const environment = await createEnvironment({ backend: "local" });
    onTestFinished(() => environment.cleanup());
    const host = makeHost({ environment });
    const onStdout = () => void environment.cleanup();
    expect(endOf(await host.run({ code: "print(1)\nwhile True: pass" }, { onStdout }))).toBe(
      "cancelled guest cancelled",
    );
    expect(endOf(await host.run({ code: "" }))).toBe("not_started admission closed");
  });

  test("exports its workspace by the rules of a sync, and is given no link that could lead out", async () => {
    const [path, outside] = [await temporaryFolder(), await temporaryFolder()];
    await writeFile(join(outside, "private"), "kept");
    await mkdir(join(path, "sub"));
    const files = { "lib.py": "N = 7", old: "", both: "first", ".env": "TOKEN=1", "sub/a": "a" };
    for (const [name, text] of Object.entries(files)) await writeFile(join(path, name), text);
    const links = { out: outside, "sub/up": "../old", down: "sub/a" };
    for (const [name, target] of Object.entries(links)) await symlink(target, join(path, name));
    const code = `import lib, os\n${FAILURE}
print("begun")
result = [lib.N, open("down").read(), workspace.list_files(), failure(lambda: os.symlink(inputs, "mine"))]
result += [failure(lambda: workspace.read_text(name)) for name in ("out/private", "sub", "old/x")]
os.remove("old")
os.mkdir(".git"); open(".git/config", "w").write("x")
workspace.write_text("new/é.txt", "é")
open("both", "w").write("guest")`;
    const response = await makeHost({ workspace: { path, write: true } }).run(
      { code, inputs: outside },
      { onStdout: () => writeFile(join(path, "both"), "the host's") },
    );
    expect([response.error, ...response.result]).toEqual([
      ...[null, 7, "a", ["both", "down", "lib.py", "old", "sub/a"]],
      ...["PermissionError", "FileNotFoundError", "IsADirectoryError", "NotADirectoryError"],
    ]);
    expect(response.changes).toEqual(
      expect.arrayContaining([
        expect.objectContaining({ path: "old", change: "deleted", status: "applied" }),
        expect.objectContaining({ path: "both", status: "conflict" }),
      ]),
    );
    expect(await readFile(join(path, "new/é.txt"), "utf8")).toBe("é");
    expect(await readFile(join(path, "both"), "utf8")).toBe("the host's");
    expect(await readdir(path)).not.toContain(".git");
    for (const [name, target] of Object.entries(links)) expect(await readlink(join(path, name))).toBe(target);
  });

  test("is refused a Run that requires what it lacks", async () => {
    const host = makeHost();
    for (const requirement of ["subprocess", "native_extension", "threads", "network"]) {
      const response = await host.run({ code: "", requirements: [requirement] });
      expect([endOf(response), response.confinement]).toEqual(["not_started admission requirement_unmet", null]);
    }
  });
});

describeWith("linux", "promotion", () => {
  test("gives a Run one native attempt of its own, before anything has run and never after", async () => {
    const host = makeHost({ promote: true });
    const code = "import sys, threading\nprint(sys.platform)\nthreading.Thread().start()";
    const promoted = await host.run({ code, requirements: ["threads"] });
    expect([endOf(promoted), promoted.stdout, promoted.confinement.profile]).toEqual([
      "completed",
      "linux\n",
      "native",
    ]);
    expect(promoted.runIdentity.parentExecutionId).toEqual(expect.any(String));
    expect(promoted.runIdentity.parentExecutionId).not.toBe(promoted.executionId);

    const undeclared = await host.run({ code });
    expect([endOf(undeclared), undeclared.stdout]).toEqual(["guest_error guest exception", "emscripten\n"]);
    expect(undeclared.runIdentity.parentExecutionId).toBeNull();
  });
});
