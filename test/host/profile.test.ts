import { fileURLToPath } from "node:url";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { startChildProcess } from "../../src/environment/child-process.ts";
import { place } from "../../src/host/profile.ts";
import { BaseEnvironment, LocalEnvironment } from "../../src/index.ts";
import { describeWith } from "../support/lab.ts";
import { endOf, useHosts } from "./support.ts";

const makeHost = useHosts();
const WITHOUT_LANDLOCK = fileURLToPath(new URL("without-landlock.py", import.meta.url));

/** A real resident under a kernel that denies having Landlock. Its isolation is only declared. */
class NoLandlock extends BaseEnvironment {
  workFolder = null;

  async open() {
    const startProcess = (argv) => startChildProcess(["python3", WITHOUT_LANDLOCK, ...argv], { env: process.env });
    return { id: "no-landlock", startProcess, destroy: () => Promise.resolve() };
  }
}

function withoutLandlock(isolates, network) {
  const backend = { ...LocalEnvironment.backend, name: "elsewhere", isolates, enforces: ["network"] };
  const environment = new NoLandlock(backend, { network, autoSourceBashrc: false });
  onTestFinished(() => environment.cleanup());
  return environment;
}

describeWith("linux", "with no Landlock", () => {
  test("auto accepts a backend that is isolated and offline, and says what is left", async () => {
    const response = await makeHost({ environment: withoutLandlock(true, false) }).run({
      code: "import socket; socket.socket()",
    });
    expect(response.confinement).toMatchObject({ profile: "backend", files: "backend", network: "seccomp" });
    expect(response.error.message).toMatch(/^PermissionError/);
  });

  test.for([
    ["auto", false, true],
    ["auto", true, true],
    ["native", true, false],
    ["wasm", true, false],
  ])("%s is refused with the fix where isolates is %s and network is %s", async ([profile, isolates, network]) => {
    const response = await makeHost({ environment: withoutLandlock(isolates, network), profile }).run({
      code: "print(1)",
    });
    expect([endOf(response), response.stdout]).toEqual(["not_started admission profile_unavailable", ""]);
    expect(response.error.message).toContain('"auto"');
  });
});

describeWith("linux", "requirements", () => {
  test("never widen what a Guest may do", async () => {
    const host = makeHost();
    for (const requirement of ["subprocess", "network"]) {
      expect(endOf(await host.run({ code: "", requirements: [requirement] }))).toBe(
        "not_started admission requirement_unmet",
      );
    }
    const met = await host.run({ code: "", requirements: ["threads", "native_extension"] });
    expect([endOf(met), met.confinement.profile]).toEqual(["completed", "native"]);
  });

  test("are met by trusted, which says that it confines nothing", async () => {
    const code =
      "import subprocess\nresult = subprocess.run(['/bin/echo', 'hi'], capture_output=True, text=True).stdout";
    const { result, confinement } = await makeHost({ profile: "trusted" }).run({
      code,
      requirements: ["subprocess", "network"],
    });
    expect(result).toBe("hi\n");
    expect(confinement).toMatchObject({
      profile: "trusted",
      files: "none",
      network: "none",
      processes: "none",
      privilegesDropped: false,
    });
  });
});

describe("the choice between runtimes", () => {
  const runtime = (profile, provides) => ({ prepare: vi.fn(async () => ({ confinement: { profile }, provides })) });
  const on = (name) => ({ backend: { name, isolates: false }, options: {} });

  test("auto falls back to WebAssembly on local, and on no other backend", async () => {
    const runtimes = { native: runtime("backend", []), wasm: runtime("wasm", []) };
    await expect(place(runtimes, { environment: on("ssh"), profile: "auto" }, [])).rejects.toThrow("Landlock");
    expect(runtimes.wasm.prepare).not.toHaveBeenCalled();
    const { offer } = await place(runtimes, { environment: on("local"), profile: "auto" }, []);
    expect(offer.confinement.profile).toBe("wasm");
  });

  test("a Run is promoted only if it must be, the Host allows it, and a confined native Guest can serve it", async () => {
    const choose = (promote, requirements, native = "native") =>
      place(
        { native: runtime(native, ["threads"]), wasm: runtime("wasm", []) },
        { environment: on("local"), profile: "wasm", promote },
        requirements,
      );
    expect(await choose(true, [])).toMatchObject({ promoted: false, offer: { confinement: { profile: "wasm" } } });
    expect(await choose(true, ["threads"])).toMatchObject({
      promoted: true,
      offer: { confinement: { profile: "native" } },
    });
    await expect(choose(false, ["threads"])).rejects.toThrow("promote: true");
    await expect(choose(true, ["subprocess"])).rejects.toThrow("subprocess: true");
    await expect(choose(true, ["threads"], "backend")).rejects.toThrow("cannot be confined");
  });
});
