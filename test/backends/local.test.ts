import { createEnvironment } from "../../src/index.ts";
import { testConformance } from "../support/conformance.ts";

testConformance((options) => createEnvironment({ backend: "local", autoSourceBashrc: false, ...options }));
