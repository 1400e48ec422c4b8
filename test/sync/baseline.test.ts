import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { stateFolder } from "../../src/environment/user-folders.ts";
import { DRIVERS, paths, pushed, put, tree } from "./world.ts";

function baselineOf(host: string) {
  const files = fs.readdirSync(stateFolder("sync")).map((name) => stateFolder("sync", name));
  return files.find((file) => file.endsWith(".jsonl") && fs.readFileSync(file, "utf8").includes(host));
}

test.each(DRIVERS)(
  "a new process sends only the difference and brings nothing back, on the %s driver",
  async (driver) => {
    const { host, remote, env, another } = await pushed({ same: "0", edited: "0", here: "0", there: "0" }, { driver });
    await env.cleanup();
    put(host, { edited: "1" });
    fs.rmSync(join(host, "here"));
    fs.rmSync(join(remote, "there"));
    const { sync } = another();
    expect(paths((await sync.push()).pushed)).toEqual(["edited", "here"]);
    expect(paths((await sync.pull()).pulled)).toEqual(["there"]);
    expect([tree(host), tree(remote)]).toEqual(Array(2).fill({ same: "0", edited: "1" }));
  },
);

test("two managers on one folder see each other's work, and make no conflicts of it", async () => {
  const { host, remote, sync, another } = await pushed({ up: "", down: "" });
  const other = another().sync;
  for (let turn = 0; turn < 12; turn++) {
    put(host, { up: `host ${turn}` });
    put(remote, { down: `sandbox ${turn}` });
    const active = [[sync], [other], [sync, other]][turn % 3];
    await Promise.all(active.flatMap((manager) => [manager.push(), manager.pull()]));
    expect([tree(host), tree(remote)]).toEqual(Array(2).fill({ up: `host ${turn}`, down: `sandbox ${turn}` }));
  }
});

test("a baseline survives half a line, and does not grow without end", async () => {
  const names = Array.from({ length: 300 }, (_, index) => `file-${index}`);
  const { host, remote, sync, another } = await pushed(Object.fromEntries(names.map((name) => [name, ""])));
  const firstSize = fs.statSync(baselineOf(host)).size;
  for (let turn = 0; turn < 10; turn++) {
    for (const name of names) fs.utimesSync(join(host, name), turn, turn);
    await sync.push();
  }
  expect(fs.statSync(baselineOf(host)).size).toBeLessThan(8 * firstSize);
  fs.appendFileSync(baselineOf(host), '[["file-1","fi');
  fs.rmSync(join(host, "file-0"));
  expect((await another().sync.push()).pushed).toMatchObject([{ path: "file-0", action: "deleted" }]);
  expect(await another().sync.status()).toMatchObject({ pushed: [], pulled: [] });
  expect(tree(remote)).toEqual(tree(host));
});

test.each([
  ['{"version":2,"id":"x"}\n', /newer Guesthouse/],
  ["nonsense\n", /is damaged\. Delete it/],
])("a baseline that holds %j is refused with the fix", async (text, message) => {
  const { host, another } = await pushed({ a: "" });
  fs.writeFileSync(baselineOf(host), text);
  await expect(another().sync.push()).rejects.toThrow(message);
});
