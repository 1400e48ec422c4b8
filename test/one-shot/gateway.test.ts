import { describe } from "vitest";
import { testConformance } from "../support/conformance.ts";
import { AwkwardEnvironment } from "./awkward-backend.ts";

describe("bash, with one text in and one merged text out", () => {
  testConformance(
    (options) => new AwkwardEnvironment({ channel: "none", stdin: "piped", sh: ["bash", "--posix"] }, options),
  );
});
