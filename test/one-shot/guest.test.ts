import { expect, test } from "vitest";
import { z } from "zod";
import { Host } from "../../src/host/index.ts";
import { AwkwardEnvironment } from "./awkward-backend.ts";

test.each(["piped", "heredoc"] as const)("with no channel and %s stdin, a Guest calls a capability", async (stdin) => {
  await using environment = new AwkwardEnvironment({ channel: "none", stdin });
  const price = { name: "shop.price", input: z.object({ sku: z.string() }), handler: ({ sku }) => sku.length };
  await using host = new Host({ environment, capabilities: [price] });
  const response = await host.run({
    code: "result = [shop.price(sku=s) for s in inputs['skus']]",
    inputs: { skus: ["a", "bcd"] },
  });
  expect(response).toMatchObject({ disposition: "completed", result: [1, 3] });
});
