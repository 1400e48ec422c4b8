import { describe } from "vitest";
import { conformanceSuite } from "../../src/conformance/index.ts";
import { testConformance } from "../support/conformance.ts";
import { AwkwardEnvironment } from "./awkward-backend.ts";

// The topics where bash, or a script that arrives as one text, makes a difference. dash.test.ts runs them all.
const topics = ["shell state", "input", "processes"];

describe("bash, with one text in and one merged text out", () => {
  testConformance(
    (options) => new AwkwardEnvironment({ channel: "none", stdin: "piped", sh: ["bash", "--posix"] }, options),
    Object.fromEntries(Object.entries(conformanceSuite).filter(([topic]) => topics.includes(topic))),
  );
});
