import { describe } from "vitest";
import { testConformance } from "../support/conformance.ts";
import { AwkwardEnvironment, type Quirks } from "./awkward-backend.ts";

const dash = { sh: ["dash"], lacks: ["bash"] } satisfies Partial<Quirks>;

describe("dash, with stdin, over merged lines of text", () => {
  testConformance((options) => new AwkwardEnvironment({ ...dash, channel: "text", stdin: "piped" }, options));
});

describe("dash, with the heredoc and no channel", () => {
  testConformance((options) => new AwkwardEnvironment({ ...dash, channel: "none", stdin: "heredoc" }, options));
});
