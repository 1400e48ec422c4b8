import { expect, test } from "vitest";
import { z } from "zod";
import { resultOf, useHosts } from "./support.ts";

const makeHost = useHosts();
const handler = () => null;

test("stubs give each capability's types and description", () => {
  const input = z.object({ sku: z.string().describe("The article."), unit: z.enum(["each", "box"]).default("each") });
  const output = z.object({ cents: z.int(), tags: z.array(z.string()).nullable().optional() });
  const stubs = makeHost({
    capabilities: [{ name: "shop.price", description: "Looks a price up.", input, output, handler }],
  }).stubs();
  expect(
    stubs,
  ).toContain(`ShopPriceReply = TypedDict("ShopPriceReply", {"cents": int, "tags": NotRequired[list[str] | None]})

class shop:
    @staticmethod
    def price(sku: str, unit: Literal["each", "box"] = ...) -> ShopPriceReply:
        """Looks a price up.
        sku: The article."""
`);
});

test("stubs are valid Python whatever the names and descriptions hold", async () => {
  const input = z.object({
    a: z.int().optional(),
    b: z.record(z.string(), z.number()),
    from: z.string(),
    "x-y": z.any(),
  });
  const description = 'Ends in a backslash \\ and has """ quotes"';
  const host = makeHost({
    capabilities: [
      { name: "a.b.c", input, description, handler },
      { name: "any", input: z.any(), handler },
    ],
  });
  const code = `import ast
functions = [node for node in ast.walk(ast.parse(inputs)) if isinstance(node, ast.FunctionDef)]
result = {node.name: [ast.get_docstring(node), [item.arg for item in node.args.kwonlyargs], node.args.kwarg.arg] for node in functions}`;
  expect(await resultOf(host, code, host.stubs())).toEqual({
    c: [description, ["a", "b"], "arguments"],
    any: [null, [], "arguments"],
  });
});
