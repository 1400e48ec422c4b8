import { SshEnvironment } from "../../../backends/ssh/index.ts";
import { testConformance } from "../../support/conformance.ts";
import { describeWith, lab } from "../../support/lab.ts";

describeWith("ssh", "ssh", () => {
  testConformance((options) => new SshEnvironment({ ...lab.ssh, config: "none", ...options }));
});
