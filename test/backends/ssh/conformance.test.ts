import { expect, test } from "vitest";
import { SshEnvironment } from "../../../backends/ssh/index.ts";
import { Host } from "../../../src/host/index.ts";
import { testConformance } from "../../support/conformance.ts";
import { describeWith, lab } from "../../support/lab.ts";

const overSsh = (options = {}) => new SshEnvironment({ ...lab.ssh, config: "none", python: lab.python38, ...options });

describeWith(["ssh", "python38"], "ssh, on Python 3.8, as a user who is not root", () => {
  testConformance(overSsh);

  test("a Guest has that Python and that user", async () => {
    await using environment = overSsh();
    await using host = new Host({ environment });
    const code = "import os, sys\nresult = [sys.version_info[:2], os.getuid() == 0]";
    expect(await host.run({ code })).toMatchObject({ result: [[3, 8], false] });
  });
});
