import { describe } from "vitest";
import { conformanceSuite } from "../../src/conformance/index.ts";
import { testConformance } from "../support/conformance.ts";
import { AwkwardEnvironment, type Quirks } from "./awkward-backend.ts";

// The whole suite runs with stdin in busybox.test.ts, and with no channel on the managed gateway in test/cloud.
const { input, processes } = conformanceSuite;
const dash = { sh: ["dash"], lacks: ["bash"], channel: "text" } satisfies Partial<Quirks>;

describe("dash, with the heredoc, over merged lines of text", () => {
  testConformance((options) => new AwkwardEnvironment({ ...dash, stdin: "heredoc" }, options));
});

describe("dash, with a stdin that cannot be closed", () => {
  testConformance((options) => new AwkwardEnvironment({ ...dash, stdin: "piped" }, options), { input });
});

describe("bash as sh, with one text in and one merged text out", () => {
  const quirks = { channel: "none", stdin: "piped", sh: ["bash", "--posix"] } satisfies Quirks;
  testConformance((options) => new AwkwardEnvironment(quirks, options), { input, processes });
});
