import { describe, expect, test } from "vitest";
import { DockerEnvironment } from "../../backends/docker/index.ts";
import { testConformance } from "../support/conformance.ts";
import { describeWith, lab } from "../support/lab.ts";

const busybox = (options = {}) => new DockerEnvironment({ host: lab.dockerHost, image: lab.busyboxImage, ...options });

describeWith("docker", "an image with only busybox", () => {
  describe("with stdin", () => testConformance(busybox));
  describe("with the heredoc", () => testConformance((options) => busybox({ ...options, stdinMode: "heredoc" })));

  test("auto takes the one-shot driver, and work in Python is refused with the fix", async () => {
    await using env = busybox();
    const { driver } = await env.session();
    expect(driver).toMatchObject({ kind: "one-shot", target: { shell: "sh", python: null, platform: "linux" } });
    await expect(driver.resident()).rejects.toThrow(/no Python.*Install/);
  });

  test("the resident driver never falls back", async () => {
    await using env = busybox({ driver: "resident" });
    await expect(env.execute("true")).rejects.toMatchObject({ code: "unsupported" });
  });

  test("a process that is killed for memory is noticed", async () => {
    await using env = busybox({ memory: "32MB" });
    expect(await env.execute("dd if=/dev/zero of=/dev/null bs=200M count=1")).toMatchObject({
      returncode: 137,
      notice: expect.stringContaining("ran out of memory"),
    });
  });

  test("commands go on after one has emptied the folders that the driver uses", async () => {
    await using env = busybox();
    expect(await env.execute("echo a; rm -rf /tmp/.g*; echo b")).toMatchObject({ output: "a\nb\n" });
    expect(await env.execute("rm -rf /dev/shm/*; echo c")).toMatchObject({ output: "c\n" });
    await expect(env.execute("rm -rf /dev/shm/.g*; echo lost")).rejects.toThrow(/output is lost/);
    expect(await env.execute("echo d")).toMatchObject({ output: "d\n" });
  });
});
