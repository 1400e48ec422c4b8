import { DockerEnvironment } from "../../backends/docker/index.ts";
import { testConformance } from "../support/conformance.ts";
import { describeWith, lab } from "../support/lab.ts";

describeWith("docker", "docker", () => {
  testConformance((options) => new DockerEnvironment({ host: lab.dockerHost, image: lab.pythonImage, ...options }));
});
