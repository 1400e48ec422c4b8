import { expect, test } from "vitest";
import { describeWith, lab } from "../support/lab.ts";
import { endOf, resultOf, useHosts } from "./support.ts";

describeWith("docker", "a Guest in a container that is short of memory", () => {
  const makeHost = useHosts({}, { backend: "docker", image: lab.pythonImage, memory: "128MB", user: "12345" });

  test("is said to have been killed for memory, and the next one runs", async () => {
    const host = makeHost();
    const response = await host.run({ code: "x = b'x' * (900 << 20)" });
    expect([endOf(response), response.confinement.profile]).toEqual(["guest_error guest out_of_memory", "native"]);
    expect(response.error.message).toContain("killed for memory");
    expect(await resultOf(host, "result = 1")).toBe(1);
  });

  test("has a limit on its processes if it may start any, as its user is not root", async () => {
    const code = "import resource\nresult = resource.getrlimit(resource.RLIMIT_NPROC)[1] in range(256, 100_000)";
    const { result, confinement } = await makeHost({ subprocess: true }).run({ code });
    expect([result, confinement.limits.includes("processes")]).toEqual([true, true]);
  });
});
