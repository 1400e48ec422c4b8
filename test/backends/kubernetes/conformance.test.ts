import { testConformance } from "../../support/conformance.ts";
import { describeWith } from "../../support/lab.ts";
import { newEnvironment } from "./cluster.ts";

describeWith("kubernetes", "in a pod", () => testConformance(newEnvironment));
