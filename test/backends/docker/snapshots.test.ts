import { expect, onTestFinished, test, vi } from "vitest";
import { DockerEnvironment } from "../../../backends/docker/index.ts";
import { describeWith } from "../../support/lab.ts";
import { docker, environment, newEnvironment, stdoutOf } from "./engine.ts";

async function listed(id: string) {
  return (await DockerEnvironment.backend.listSnapshots(newEnvironment().options)).find((found) => found.id === id);
}

describeWith("docker", "a snapshot", () => {
  test("forks the files and the user, holds no secret, and can be removed once its forks are gone", async () => {
    const onWarning = vi.fn();
    const options = { user: 4242, env: { A: "s3cret" }, extraArgs: ["-e", "B=s3cret"], volumes: ["/cache"] };
    const origin = environment(options, { onWarning });
    await stdoutOf(origin, "echo first >file; export KEPT=yes");
    const snapshot = await origin.snapshot();
    onTestFinished(async () => (await listed(snapshot.id))?.remove());
    expect(onWarning).toHaveBeenCalledExactlyOnceWith(expect.stringContaining("mounted folders: /cache."));
    expect(JSON.stringify(await docker().getImage(snapshot.id).inspect())).not.toContain("s3cret");

    const fork = environment({ snapshot, image: undefined });
    expect(await stdoutOf(fork, 'echo fork >>file; echo "$(id -u) $KEPT [$A$B]"; cat file')).toBe(
      "4242 yes []\nfirst\nfork",
    );
    expect(await stdoutOf(origin, "cat file")).toBe("first");

    const found = await listed(snapshot.id);
    await expect(found.remove()).rejects.toThrow("is in use");
    await fork.cleanup();
    await found.remove();
    expect(await listed(snapshot.id)).toBeUndefined();
    await expect(environment({ snapshot }).start()).rejects.toThrow(`no snapshot "${snapshot.id}"`);
  });

  test("is refused where it would leave out a part of the work folder", async () => {
    await expect(environment({ volumes: ["/workspace/data"] }).snapshot()).rejects.toMatchObject({
      code: "unsupported",
      message: expect.stringContaining("would leave out /workspace/data"),
    });
  });
});
