import { LocalEnvironment } from "../../backends/local.ts";
import { testConformance } from "../support/conformance.ts";

testConformance((options) => new LocalEnvironment({ ...options, driver: "one-shot" }));
