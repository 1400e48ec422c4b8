import { conformanceSuite } from "../../../src/conformance/index.ts";
import { testConformance } from "../../support/conformance.ts";
import { describeWith } from "../../support/lab.ts";
import { newEnvironment } from "./engine.ts";

describeWith("docker", "as root", () => testConformance(newEnvironment));

describeWith("docker", "as a user whom the image does not know", () => {
  testConformance((options) => newEnvironment({ user: "4242:4242", ...options }), { files: conformanceSuite.files });
});
