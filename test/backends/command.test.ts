import { afterEach, expect, test, vi } from "vitest";
import { check, until } from "../../src/conformance/case.ts";
import { createEnvironment } from "../../src/index.ts";
import { testConformance } from "../support/conformance.ts";
import { startHostProcess } from "../support/host-process.ts";
import { describeWith, lab } from "../support/lab.ts";
import { queueingLauncher } from "../support/launcher.ts";
import { isRunning } from "../support/processes.ts";
import { killHost } from "../support/supervised.ts";

const base = { backend: "command", argv: ["env"], autoSourceBashrc: false } as const;

afterEach(() => vi.unstubAllEnvs());

describeWith("ssh", "through the system's ssh", () => {
  const { key, port, knownHosts, user, host } = lab.ssh;
  const settings = [`UserKnownHostsFile=${knownHosts}`, "IdentityAgent=none", "BatchMode=yes"].flatMap((o) => [
    "-o",
    o,
  ]);
  const argv = ["ssh", "-F", "none", "-i", key, "-p", String(port), ...settings, `${user}@${host}`];
  testConformance((options) => createEnvironment({ ...base, argv, ...options }));

  test("a script that is an argument is not split again by the shell at the far end", async () => {
    await using env = await createEnvironment({ ...base, argv, driver: "one-shot", stdinMode: "heredoc" });
    await check(env, "cat; echo 'a  b'", { output: "in a  b\n" }, { stdin: "in " });
  });
});

for (const driver of ["resident", "one-shot"]) {
  test(`a killed host leaves no process, on the ${driver} driver`, async () => {
    const host = startHostProcess({ ...base, driver });
    // With no namespace to hold it, a background job need not stay a descendant of the host.
    const { stdout } = await host.execute("sleep 300 >/dev/null 2>&1 & echo $!");
    expect(isRunning(Number(stdout))).toBe(true);
    await killHost(host);
    await until("the background job has ended", () => !isRunning(Number(stdout)), 10_000);
  });
}

test("the prefix gets the variables that are named for it, and no secret", async () => {
  for (const name of ["FOR_THE_PREFIX", "A_SECRET", "SLURM_JWT"]) vi.stubEnv(name, name);
  await using env = await createEnvironment({ ...base, launcherEnv: ["FOR_THE_PREFIX"] });
  await check(env, 'echo "$FOR_THE_PREFIX$A_SECRET$SLURM_JWT"', { stdout: "FOR_THE_PREFIX\n" });
});

test("a prefix that is absent, misspelt or failing is an error that says why", async () => {
  const create = (argv) => createEnvironment({ ...base, argv });
  await expect(create([])).rejects.toMatchObject({ verdict: { reason: "not_configured" } });
  await expect(create("lxc exec box")).rejects.toThrow(/a list of words/);
  await expect(create(["lxc exec box"])).rejects.toThrow(/each word as an item/);
  await expect(create(["no-such-prefix"])).rejects.toMatchObject({ verdict: { reason: "program_missing" } });
  await expect(create(["sh", "-c", "echo no such box >&2"])).rejects.toThrow(/no such box/);
});

test("it refuses to promise that there is no network", async () => {
  await expect(createEnvironment({ ...base, network: false })).rejects.toThrow(/isolates nothing/);
});

test("a launcher runs once, and what it says is progress", async () => {
  const { launcher, onProgress, log } = await queueingLauncher();
  await using env = await createEnvironment({ ...base, argv: [], launcher }, { onProgress });
  for (const word of ["one", "two"]) await check(env, `echo ${word}`, { stdout: `${word}\n` });
  expect(log()).toBe("job queued\nstarted\n");
});

test("cancelling a wait in the queue ends the launcher", async () => {
  const cancel = new AbortController();
  const launcher = ["sh", "-c", "echo $$ >&2; exec sleep 300"];
  const onProgress = ({ message }) => cancel.abort(Number(message));
  const creating = createEnvironment({ ...base, launcher }, { signal: cancel.signal, onProgress });
  await expect(creating).rejects.toMatchObject({ code: "cancelled" });
  await until("the launcher has ended", () => !isRunning(cancel.signal.reason));
});
