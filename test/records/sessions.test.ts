import { writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { SessionStore } from "../../src/records/sessions.ts";
import { temporaryFolder } from "../support/processes.ts";

test("a folder that cannot hold a lease gives a typed error that names the place", async () => {
  const folder = await temporaryFolder();
  writeFileSync(`${folder}/records.writers`, "not a folder");
  await expect(SessionStore.open(folder, "scope")).rejects.toMatchObject({
    code: "records_failed",
    message: expect.stringContaining(`${folder}/sessions.db`),
  });
});
