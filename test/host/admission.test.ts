import { describe, expect, test } from "vitest";
import { z } from "zod";
import { Host } from "../../src/host/index.ts";
import { endOf, useHosts } from "./support.ts";

const makeHost = useHosts();
const nested = (depth) => JSON.parse("[".repeat(depth) + "]".repeat(depth));

describe("a request", () => {
  test.for([
    ["a grant", { code: "", capabilities: [] }, "invalid_request", /"capabilities".*holds only/],
    ["a budget", { code: "", limits: {} }, "invalid_request", /"limits"/],
    ["no code", {}, "invalid_request", /code/],
    ["nothing", undefined, "invalid_request", /expected object/],
    ["NaN", { code: "", inputs: { a: Number.NaN } }, "invalid_request", /NaN/],
    ["a BigInt", { code: "", inputs: 1n }, "invalid_request", /BigInt/],
    ["bytes", { code: "", inputs: { data: new Uint8Array(1) } }, "invalid_request", /Uint8Array/],
    ["deep nesting", { code: "", inputs: nested(300) }, "invalid_request", /nested/],
    ["an unknown requirement", { code: "", requirements: ["root"] }, "invalid_request", /subprocess/],
    ["too much", { code: "", inputs: "x".repeat(5000) }, "request_too_large", /maxRequestBytes/],
    ["a broken schema", { code: "", output_schema: { type: "text" } }, "invalid_output_schema", /text/],
    ["a schema from elsewhere", { code: "", output_schema: { $ref: "other.json" } }, "invalid_output_schema", /other/],
  ])("with %s is refused before a Guest is chosen", async ([, request, code, message]) => {
    const response = await makeHost({ limits: { maxRequestBytes: 4096 } }).run(request);
    expect(endOf(response)).toBe(`not_started admission ${code}`);
    expect(response.error.message).toMatch(message);
    expect(response).toMatchObject({ result: null, stdout: "", stderr: "", receipts: [], confinement: null });
  });

  test("that Python cannot compile is refused", async () => {
    const host = makeHost();
    for (const code of ["return 1", "x = '\0'", "x = '\ud800'", "(".repeat(100_000), "if 1:\nx"]) {
      expect(endOf(await host.run({ code }))).toBe("not_started admission syntax_error");
    }
  });

  test("as an editor saves it runs like a clean one", async () => {
    const code = "\uFEFF# -*- coding: utf-8 -*-\r\nx = 'é'\r\n\x0c\r\nraise ValueError(x)";
    const { error } = await makeHost().run({ code });
    expect(error.traceback).toContain("line 4, in <module>\n    raise ValueError(x)\nValueError: é");
  });

  test("names a Run only by a label", async () => {
    const host = makeHost();
    const [a, b] = await Promise.all([1, 2].map(() => host.run({ code: "", run_id: "same" })));
    expect(new Set([a.runIdentity.id, b.runIdentity.id, a.executionId, b.executionId]).size).toBe(4);
  });
});

describe("a result", () => {
  test("that is not JSON, or would change on the way, is an error that names the cause", async () => {
    const host = makeHost();
    const causes = {
      "{1}": "set",
      "b'x'": "bytes",
      "[float('nan')]": "float",
      "2**53 + 1": "string",
      "[]; result.append(result)": "Circular",
    };
    for (const [value, cause] of Object.entries(causes)) {
      const response = await host.run({ code: `result = ${value}` });
      expect(endOf(response)).toBe("guest_error guest result_not_json");
      expect(response.error.message).toContain(cause);
    }
    const deep = await host.run({ code: "result = []\nfor _ in range(300): result = [result]" });
    expect(endOf(deep)).toBe("guest_error guest too_deep");
  });

  test("arrives as it was set", async () => {
    const inputs = JSON.parse(
      '{"__proto__":{"a":1},"n":[9007199254740992,0.1234567890123456,1e300],"s":"\\ud800 12345678901234567890"}',
    );
    const { result } = await makeHost().run({ code: "result = inputs", inputs });
    expect(JSON.stringify(result)).toBe(JSON.stringify(inputs));
  });

  test("is limited by its size in UTF-8", async () => {
    const host = makeHost({ limits: { maxResponseBytes: 1002 } });
    const run = async (count) => endOf(await host.run({ code: `result = 'é' * ${count}` }));
    expect(await run(500)).toBe("completed");
    expect(await run(501)).toBe("guest_error guest result_too_large");
    expect(await run(10_000_000)).toBe("guest_error guest result_too_large");
  });

  test.for([undefined, "http://json-schema.org/draft-07/schema#", "https://json-schema.org/draft/2019-09/schema"])(
    "is checked against an output_schema of the draft %s",
    async ($schema) => {
      const host = makeHost();
      const output_schema = {
        $schema,
        type: "object",
        properties: { n: { $ref: "#/definitions/n" } },
        definitions: { n: { minimum: 1 } },
      };
      expect(endOf(await host.run({ code: "result = {'n': 1}", output_schema }))).toBe("completed");
      const wrong = await host.run({ code: "result = {'n': 0}", output_schema });
      expect(wrong).toMatchObject({ result: null, error: { code: "result_mismatch" } });
      expect(wrong.error.message).toContain("result/n must be >= 1");
    },
  );

  test("cannot hang the Host with a pattern that never finishes", async () => {
    const { error } = await makeHost().run({ code: "result = 'a' * 99 + '!'", output_schema: { pattern: "^(a+)+$" } });
    expect(error.message).toContain("could not be checked");
  });
});

describe("a Host", () => {
  const named = (name, input = z.object({})) => ({ name, input, handler: () => null });

  test.for([
    [{ capabilities: [named("shop-price")] }, /Python can call/],
    [{ capabilities: [named("mail.from")] }, /keyword/],
    [{ capabilities: [named("workspace.remove")] }, /reserved/],
    [{ capabilities: [named("a"), named("a")] }, /clashes/],
    [{ capabilities: [named("a.b"), named("a")] }, /clashes/],
    [{ capabilities: [named("a", {})] }, /zod schema/],
    [{ limits: { memory: 512 } }, /512MB/],
    [{ limits: { timeout: 5 } }, /"timeout"/],
    [{ workspace: { write: true } }, /path or remote/],
    [{ environment: Promise.resolve() }, /await createEnvironment/],
  ])("refuses the options %j", ([options, message]) => {
    expect(() => new Host({ environment: makeHost.environment(), ...options })).toThrow(message);
  });

  test("has a frozen Plan, whose hash follows what is granted and not its order", () => {
    const hash = (options) => makeHost(options).plan.hash;
    const [a, b] = [named("a"), named("b")];
    expect(hash({ capabilities: [a, b] })).toBe(hash({ capabilities: [b, a] }));
    const variants = [
      {},
      { capabilities: [a] },
      { capabilities: [named("a", z.object({ x: z.int() }))] },
      { limits: { maxCalls: 1 } },
    ];
    expect(new Set(variants.map(hash)).size).toBe(variants.length);
    expect(() => Object.assign(makeHost().plan.limits, { maxCalls: 1 })).toThrow(TypeError);
  });
});
