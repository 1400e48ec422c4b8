import { afterAll, beforeAll, describe, test } from "vitest";
import { describeWith } from "../../support/lab.ts";
import type { StandIn } from "./stand-in.ts";

export const sdksRun = process.versions.node.localeCompare("22.19", "en", { numeric: true }) >= 0;

/** Tests that need a stand-in. Import an SDK only inside them, or for its types: on Node 20 they are skipped. */
export function describeCloud(name: string, standIn: StandIn, body: () => void) {
  if (!sdksRun) return test(name, ({ skip }) => skip("the vendors' SDKs need Node 22.19"));
  describeWith("programs", name, () => {
    beforeAll(() => standIn.listen());
    afterAll(() => standIn.close());
    describe("against a stand-in", body);
  });
}
